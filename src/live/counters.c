#include "live/counters.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "live/inject.h"
#include "live/tool_events.h"
#include "live/versions.h"
#include "profile/format.h"
#include "profile/plan.h"
#include "profile/writer.h"

#define MEMORY_NAME "hone-counters"

enum {
    MAX_SLOTS = MAX_TOOL_SLOTS,
    MAX_SHAREABLE_SLOTS = 64,          /* Sharing harms no probe, and little in a short spell. */
    MAX_TOUCHED_BYTES = 1 << 30,       /* beyond which new threads share */
    ROOM_FOR_LATER_MODULES = 64 << 20, /* address space only */
    ROOM_UNDER_A_LIMIT = 4 << 20,
    WINDOWS_AT_ONCE = 64,
};

static const uint64_t SLOT_BYTES = (uint64_t)1 << 31;

uint64_t file_size_limit(void)
{
    struct rlimit limit;
    return getrlimit(RLIMIT_FSIZE, &limit) == 0 ? limit.rlim_cur : RLIM_INFINITY;
}

/* The optimizer alone knows beforehand how large a window gets, so it can do with a small file. */
static void lay_out_slots(CounterMemory *memory, const Job *job)
{
    memory->slot_bytes = SLOT_BYTES;
    memory->max_slots = job->mode == PROFILE_EXACT ? MAX_SLOTS : MAX_SHAREABLE_SLOTS;
    if (job->steering && !job->has_tool) {
        memory->slot_bytes = VERSION_COUNTER_BYTES;
        memory->max_slots = MIN(memory->max_slots, MAX(file_size_limit() / memory->slot_bytes, 1));
    }
}

/* The seals keep a process that has the file for a moment from cutting it short under the others.
 */
bool counters_open(Session *session, Error *err)
{
    CounterMemory *memory = &session->counters;
    lay_out_slots(memory, session->job);
    int file = memory->file = memfd_create(MEMORY_NAME, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (file < 0 || ftruncate(file, (off_t)(memory->max_slots * memory->slot_bytes)) != 0 ||
        fcntl(file, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0)
        return error_from_errno(err, "cannot make memory for the counters%s",
                                errno == EFBIG ? " under 'ulimit -f'" : "");
    if (session->job->has_tool)
        host_set_windows((WindowMemory){file, 0, memory->slot_bytes});
    return true;
}

/* Windows stay mapped in the processes that hone has left, but need no memory, unless a tool's
 * code may still run there. */
void counters_close(Session *session)
{
    if (!session->job->has_tool)
        fallocate(session->counters.file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0,
                  (off_t)(session->counters.max_slots * session->counters.slot_bytes));
    close(session->counters.file);
}

/* NO_INDEX if threads have to share from now on. */
static uint32_t take_slot(Session *session)
{
    CounterMemory *memory = &session->counters;
    struct stat status;
    if (memory->free_slots.count)
        return vec_pop(&memory->free_slots);
    if (memory->slot_count == memory->max_slots ||
        (fstat(memory->file, &status) == 0 && status.st_blocks * S_BLKSIZE > MAX_TOUCHED_BYTES))
        return NO_INDEX;
    return memory->slot_count++;
}

static void free_slot(Session *session, uint32_t slot)
{
    if (slot != NO_INDEX)
        vec_push(&session->arena, &session->counters.free_slots, slot);
}

/* A lost increment matters only to exact counts. */
static void note_sharing(Session *session)
{
    if (session->job->mode == PROFILE_EXACT)
        session->counters.caveats |= CAVEAT_COUNTERS_SHARED;
}

/* A new one starts as a page, which is all that an earlier mlockall then fills or counts. */
static uint32_t add_mapping(Batch *batch, const Process *process, Window window, int file)
{
    uint64_t offset =
        (window.slot == NO_INDEX ? 0 : window.slot) * process->session->counters.slot_bytes;
    return batch_add(batch, mmap, window.address,
                     window.address ? process->window_bytes : PAGE_BYTES, PROT_READ | PROT_WRITE,
                     MAP_SHARED | MAP_NORESERVE | (window.address ? MAP_FIXED : 0), file, offset);
}

/* A core dump would fill in every hole. */
static bool finish_window(Thread *thread, Window *window, uint64_t mapped, Error *err)
{
    uint64_t size = thread->process->window_bytes, first = window->address ? size : PAGE_BYTES;
    Batch batch;
    batch.count = 0;
    batch_add(&batch, munlock, mapped, first);
    batch_add(&batch, madvise, mapped, first, MADV_DONTDUMP);
    uint32_t growth = batch_add(&batch, mremap, mapped, first, size, MREMAP_MAYMOVE);
    if (!inject(thread, &batch, err) || !batch_succeeded(&batch, growth, err))
        return false;
    window->address = (uint64_t)batch.calls[growth].result;
    return true;
}

/* A window with no slot of its own shows slot 0. */
static bool map_windows(Thread *thread, Window *windows, uint32_t count, Error *err)
{
    Loan loan;
    Batch batch;
    batch.count = 0;
    if (!lend_files(thread, NULL, &thread->process->session->counters.file, 1, &loan, err))
        return false;
    for (uint32_t i = 0; i < count; i++)
        add_mapping(&batch, thread->process, windows[i], loan.numbers[0]);
    batch_return_loan(&batch, &loan);
    if (!inject(thread, &batch, err) || !batch_succeeded(&batch, 0, err))
        return false;
    for (uint32_t i = 0; i < count; i++)
        if (!finish_window(thread, &windows[i], (uint64_t)batch.calls[i].result, err))
            return false;
    return true;
}

static uint32_t threads_without_windows(const Process *process)
{
    uint32_t count = 0;
    const Thread *thread;
    LIST_FOREACH (thread, &process->threads, siblings)
        count += thread->needs_window;
    return MAX(count, 1);
}

static uint64_t window_size_for(const Process *process)
{
    bool is_limited = process_spare_addresses(process) != UINT64_MAX;
    uint64_t room = is_limited ? ROOM_UNDER_A_LIMIT : ROOM_FOR_LATER_MODULES;
    return MIN(process->session->catalog.window_bytes + room,
               process->session->counters.slot_bytes);
}

static bool add_windows(Thread *thread, Error *err)
{
    Process *process = thread->process;
    Window windows[WINDOWS_AT_ONCE];
    if (process->windows.count == 0)
        process->window_bytes = window_size_for(process);
    uint64_t count = 0, affordable = process_spare_addresses(process) / process->window_bytes,
             wanted = MIN(MIN(threads_without_windows(process), WINDOWS_AT_ONCE), affordable);
    if (affordable == 0)
        return error_set(err, TOO_FEW_ADDRESSES);
    for (uint32_t slot; count < wanted && (slot = take_slot(process->session)) != NO_INDEX;)
        windows[count++] = (Window){0, slot, 0};
    if (process->windows.count == 0 && count == 0)
        windows[count++] = (Window){0, NO_INDEX, 0};
    bool ok = count == 0 || map_windows(thread, windows, count, err);
    for (uint32_t i = 0; i < count; i++)
        if (ok)
            vec_push(&process->arena, &process->windows, windows[i]);
        else
            free_slot(process->session, windows[i].slot);
    return ok;
}

static uint32_t unused_window(const Process *process)
{
    for (uint32_t i = 0; i < process->windows.count; i++)
        if (process->windows.items[i].users == 0)
            return i;
    return NO_INDEX;
}

bool window_give(Thread *thread, Error *err)
{
    Process *process = thread->process;
    tool_meet(thread);
    if (tool_has_failed(process->session->job))
        return error_set(err, "the tool has failed");
    bool ok = unused_window(process) != NO_INDEX || add_windows(thread, err);
    thread->needs_window = false;
    if (process->windows.count == 0)
        return ok;
    thread->window = unused_window(process);
    if (thread->window == NO_INDEX)
        thread->window = process->session->counters.next_shared++ % process->windows.count;
    Window *window = &process->windows.items[thread->window];
    if (window->users++ || window->slot == NO_INDEX)
        note_sharing(process->session);
    tool_at_window(thread);
    ptrace(PTRACE_POKEUSER, thread->tid, offsetof(Registers, gs_base),
           window->address + RECORD_HEADER_BYTES - FIRST_COUNTER_OFFSET);
    return true;
}

void window_renew(Thread *thread)
{
    Process *process = thread->process;
    Window *window = &process->windows.items[thread->window];
    Error ignored;
    if (tool_has_failed(process->session->job))
        return;
    window->slot = take_slot(process->session);
    if (window->slot == NO_INDEX || !map_windows(thread, window, 1, &ignored)) {
        free_slot(process->session, window->slot);
        window->slot = NO_INDEX;
        note_sharing(process->session);
    }
    tool_at_window(thread);
}

void window_release(Thread *thread)
{
    if (thread->window != NO_INDEX)
        thread->process->windows.items[thread->window].users--;
    thread->window = NO_INDEX;
}

void windows_free(Process *process)
{
    VEC_EACH (window, &process->windows)
        free_slot(process->session, window->slot);
    process->windows.count = 0;
}

bool windows_make_room(Thread *thread, uint64_t end, Error *err)
{
    Process *process = thread->process;
    if (process->windows.count && end <= process->window_bytes)
        return true;
    if (process->windows.count && process->thread_count > 1)
        return error_set(err,
                         "its counters do not fit beside those of the threads that are running");
    /* The old windows stay until the thread has a new one. */
    __typeof__(process->windows) old = process->windows;
    uint64_t old_bytes = process->window_bytes;
    process->windows = (__typeof__(process->windows)){0};
    if (!window_give(thread, err)) {
        process->windows = old;
        process->window_bytes = old_bytes;
        return false;
    }
    VEC_EACH (window, &old) {
        free_slot(process->session, window->slot);
        vec_push(&process->arena, &process->old_windows,
                 (AddressRange){window->address, window->address + old_bytes});
    }
    if (old.count) /* The one thread has its new window, so nothing uses any other. */
        windows_unmap_old(thread);
    Thread *other;
    LIST_FOREACH (other, &process->threads, siblings)
        if (other != thread) {
            other->needs_window = true;
            thread_interrupt(other);
        }
    return true;
}

static bool is_in_use(const Process *process, const Mapping *mapping)
{
    VEC_EACH (window, &process->windows)
        if (range_contains(mapping->range, window->address))
            return true;
    return false;
}

void windows_find_old(Process *process, const Maps *maps)
{
    VEC_EACH (mapping, maps)
        if (mapping->is_shared && strcmp(mapping->name, "/memfd:" MEMORY_NAME " (deleted)") == 0 &&
            !is_in_use(process, mapping))
            vec_push(&process->arena, &process->old_windows, mapping->range);
}

void windows_unmap_old(Thread *thread)
{
    Process *process = thread->process;
    Error ignored;
    Batch batch;
    while (process->old_windows.count) {
        for (batch.count = 0; process->old_windows.count && batch.count < MAX_AGENT_CALLS;) {
            AddressRange range = vec_pop(&process->old_windows);
            batch_add(&batch, munmap, range.start, range.end - range.start);
        }
        inject(thread, &batch, &ignored);
    }
}

bool counters_read(const Session *session, const Package *package, uint32_t slot, uint64_t first,
                   uint64_t *words, uint64_t count)
{
    uint64_t block = slot * session->counters.slot_bytes + package->header->counter_offset;
    ssize_t size = (ssize_t)(count * sizeof *words);
    return pread(session->counters.file, words, size,
                 (off_t)(block + RECORD_HEADER_BYTES + first * sizeof *words)) == size;
}

void counters_add(const Session *session, uint64_t offset, uint32_t slot, uint64_t *sums,
                  uint32_t count)
{
    uint64_t words[PAGE_BYTES / sizeof(uint64_t)];
    ssize_t size =
        pread(session->counters.file, words, MIN(count, COUNT(words)) * sizeof *words,
              (off_t)(slot * session->counters.slot_bytes + offset + RECORD_HEADER_BYTES));
    for (ssize_t i = 0; i < size / (ssize_t)sizeof *words; i++)
        sums[i] += words[i];
}

RawCounts counters_of(const CounterMemory *memory, const PackageHeader *header, Bytes plan,
                      Arena *arena)
{
    uint64_t *offsets = arena_array(arena, uint64_t, memory->slot_count);
    for (uint32_t slot = 0; slot < memory->slot_count; slot++)
        offsets[slot] = slot * memory->slot_bytes + header->counter_offset;
    return (RawCounts){plan, memory->file, offsets, memory->slot_count, memory->caveats, 0};
}

void counters_clear(const CounterMemory *memory, const PackageHeader *header)
{
    for (uint32_t slot = 0; slot < memory->slot_count; slot++)
        fallocate(memory->file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                  (off_t)(slot * memory->slot_bytes + header->counter_offset),
                  (off_t)header->config.block_bytes);
}

bool counters_write_profile(Session *session, FILE *out, Error *err)
{
    const CounterMemory *memory = &session->counters;
    VEC(RawCounts) modules = {0};
    VEC_EACH (package, &session->catalog.packages) {
        const PackageHeader *header = (*package)->header;
        if (!(*package)->has_counters)
            continue;
        Bytes plan = {package_piece(header, PIECE_PLAN), header->pieces[PIECE_PLAN].size};
        plan = plan_restated(plan, (*package)->path, 1, &session->arena);
        vec_push(&session->arena, &modules, counters_of(memory, header, plan, &session->arena));
        vec_last(&modules).runs = (*package)->runs;
    }
    return profile_write_counts(out, modules.items, modules.count, err);
}
