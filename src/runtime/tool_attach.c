/* tool_attach.c - a baked file's slow path: starts the module, and gives the calling thread a slot
 * once the tool has been told of it. */
#include <sys/prctl.h>

#include "runtime/system.h"
#include "runtime/tool_baked.h"
#include "runtime/tool_requests.h"

static ThreadArea *area_in(uintptr_t block)
{
    return (ThreadArea *)(block + RECORD_HEADER_BYTES);
}

static uintptr_t slot_address(const ToolAccount *tool, uint32_t slot)
{
    return (uintptr_t)tool->slots + slot_offset(slot, hone_config.block_bytes);
}

bool ask_sidecar(const ToolAccount *tool, const Seat *seat, Thread thread, ToolRequest request)
{
    if (!seat->tid || seat->slot == NO_INDEX)
        return false;
    SlotEntry *entry = &tool->slots->entries[seat->slot];
    entry->pid = thread.pid;
    entry->tid = thread.tid;
    return tool_request(seat->slot, &request) && entry->is_tool_well;
}

static void turn_off(void)
{
    if (!hone_state.is_off)
        take_out_patches();
    hone_state.is_off = true;
}

static void note_missed(const ToolAccount *tool, uint32_t why)
{
    __atomic_fetch_or(&tool->slots->missed, why, __ATOMIC_RELAXED);
}

static ToolAccount *open_account(Process *process)
{
    ToolAccount *tool = (ToolAccount *)process_find_account(process, cargo_trailer()->key);
    if (tool)
        return tool;
    tool = (ToolAccount *)process_add_account(process, cargo_trailer()->key, sizeof *tool);
    SYSTEM(madvise, &tool->since_fork, sizeof tool->since_fork, MADV_WIPEONFORK);
    if (cargo_trailer()->uses_windows)
        windows_add_place(process, &tool->account);
    if (tool->account.place != NO_INDEX || !cargo_trailer()->uses_windows)
        start_sidecar(process, tool);
    else
        explain_absence(process->gs_is_taken ? "the GS register is not free for it"
                                             : "there is no room for its threads' memory");
    return tool;
}

static void start_module(Process *process)
{
    /* A child that was forked in the middle of this cannot tell how far it went. */
    bool was_interrupted = hone_state.has_begun;
    __atomic_store_n(&hone_state.has_begun, true, __ATOMIC_SEQ_CST);
    ToolAccount *tool = open_account(process);
    if (was_interrupted || !tool->slots) {
        turn_off();
    } else if (tool->account.place != NO_INDEX) {
        uint64_t area = THREAD_PAGE + tool->account.window_offset + RECORD_HEADER_BYTES;
        if (area != FIRST_COUNTER_OFFSET)
            move_thread_fields((int32_t)(area - FIRST_COUNTER_OFFSET));
        hone_state.place.first_word = area / sizeof(uint64_t);
    }
    hone_state.place.origin = image_address(hone_config.module_origin);
    hone_state.account = &tool->account;
}

static uint32_t take_slot(Process *process, const ToolAccount *tool)
{
    /* There, its numbers would name other processes to the sidecar. */
    const BlockOwner *self = process_as_owner(process);
    if (self->pid_namespace ? self->pid_namespace != tool->pid_namespace : !SYSTEM(getppid, 0)) {
        note_missed(tool, MISSED_NAMESPACE);
        return NO_INDEX;
    }
    for (uint32_t slot = 0; slot < tool->slot_count; slot++) {
        uint32_t *is_taken = &tool->slots->entries[slot].is_taken;
        if (!__atomic_load_n(is_taken, __ATOMIC_RELAXED) &&
            !__atomic_exchange_n(is_taken, true, __ATOMIC_ACQUIRE))
            return slot;
    }
    note_missed(tool, MISSED_NO_SLOT);
    return NO_INDEX;
}

static ThreadValues inherited_values(const ToolAccount *tool, uint32_t window)
{
    return tool->last_in_window[window].is_set ? tool->last_in_window[window] : tool->newest;
}

/* Returns once the tool's callbacks have run. */
static bool introduce_thread(Process *process, ToolAccount *tool, uint32_t window, Thread user)
{
    Seat *seat = &tool->since_fork.seats[window];
    *seat = (Seat){user.tid, take_slot(process, tool), false};
    if (seat->slot == NO_INDEX)
        return false;
    if (!tool->account.since_fork.started) /* for hone_thread_read */
        SYSTEM(prctl, PR_SET_PTRACER, tool->sidecar);
    ToolRequest request = {TOOL_REQUEST_THREAD_START, inherited_values(tool, window).id, {0}};
    if (!ask_sidecar(tool, seat, user, request))
        return false;
    const ThreadArea *area = area_in(slot_address(tool, seat->slot));
    tool->newest = tool->last_in_window[window] = (ThreadValues){area->id, area->data, true};
    return true;
}

/* A thread that the tool does not know. If routines expect callbacks to have run, no thread enters
 * them any more; a child of fork is inside already, and goes on with its parent's values. */
static void do_without_slot(ToolAccount *tool, uint32_t window, uintptr_t block)
{
    tool->since_fork.seats[window].slot = NO_INDEX;
    if (cargo_trailer()->has_thread_starts) {
        note_missed(tool, MISSED_AND_OFF);
        turn_off();
    }
    if (!block)
        return;
    if (!map_private(block, hone_config.block_bytes, PROT_READ | PROT_WRITE))
        give_up("out of memory");
    ThreadValues values = inherited_values(tool, window);
    area_in(block)->id = values.id;
    area_in(block)->data = values.data;
    area_in(block)->slot = NO_INDEX;
}

static bool map_slot(const ToolAccount *tool, uint32_t slot, uintptr_t block)
{
    if (!block || SYSTEM(mremap, slot_address(tool, slot), 0, hone_config.block_bytes,
                         MREMAP_MAYMOVE | MREMAP_FIXED, block) >= 0)
        return true;
    note_missed(tool, MISSED_NO_SLOT);
    return false;
}

/* `block` is where the window has the module's memory, or zero if there are no windows. */
static void seat_thread(Process *process, uint32_t window, Thread user, uintptr_t block,
                        bool is_new)
{
    ToolAccount *tool = (ToolAccount *)hone_state.account;
    Seat *seat = &tool->since_fork.seats[window];
    if (seat->tid != user.tid) {
        if (!introduce_thread(process, tool, window, user) || !map_slot(tool, seat->slot, block))
            do_without_slot(tool, window, block);
    } else if (seat->is_executing) {
        ask_sidecar(tool, seat, user, (ToolRequest){.kind = TOOL_REQUEST_EXEC_FAILED});
        seat->is_executing = false;
    }
    ToolRequest load = {.kind = TOOL_REQUEST_LOAD, .routine = hone_state.place.origin};
    if (is_new && !ask_sidecar(tool, seat, user, load)) {
        note_missed(tool, MISSED_AND_OFF);
        turn_off();
    }
    __atomic_store_n(&tool->account.since_fork.started, true, __ATOMIC_RELEASE);
}

static void attach_process(Process *process, Account *account, bool is_new)
{
    int32_t pid = process_as_owner(process)->pid;
    seat_thread(process, 0, (Thread){.pid = pid, .tid = pid}, 0, is_new);
    __atomic_store_n(&hone_state.atomic_ready, &account->since_fork.started, __ATOMIC_RELEASE);
}

static void attach_thread(Process *process, Account *account, bool is_new)
{
    Thread thread;
    if (!identify_thread(&thread) || windows_have_lost_gs(process)) {
        note_missed((ToolAccount *)account, MISSED_GS | MISSED_AND_OFF);
        turn_off();
        return;
    }
    /* A child of vfork is not the window's user, and leaves the seat to its parent. */
    bool is_shared;
    uint32_t window = windows_enter(process, thread, &is_shared);
    uintptr_t page = process->windows[window];
    if (is_shared)
        note_missed((ToolAccount *)account, MISSED_APART);
    seat_thread(process, window, process->since_fork.users[window], page + account->window_offset,
                is_new);
    windows_set_mark((ThreadPage *)page, account->place, thread);
}

void hone_attach(uintptr_t *return_address)
{
    uint64_t old_mask;
    Process *process = process_enter(&hone_state.process, &old_mask);
    bool is_new = !hone_state.account;
    if (is_new)
        start_module(process);

    /* Once a module has run, a child of fork may be inside it, and needs memory even if it is off.
     */
    if (hone_state.place.first_word)
        attach_thread(process, hone_state.account, is_new);
    else if (!hone_state.is_off)
        attach_process(process, hone_state.account, is_new);
    if (hone_state.is_off)
        leave_for_original(return_address);
    process_leave(process, old_mask);
}
