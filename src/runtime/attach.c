/* attach.c - the slow path: starts a module, and gives the calling thread counters for it. */
#include "runtime/state.h"
#include "runtime/system.h"

#define ATOMIC_BIT (UINT64_C(1) << 63)

static Account *open_account(Process *process)
{
    Account *account = process_find_account(process, plan_record()->plan);
    if (!account) {
        account = process_add_account(process, plan_record()->plan, sizeof *account);
        choose_profile_path(process, account);
        windows_add_place(process, account);
    }
    return account;
}

static uintptr_t atomic_block(void)
{
    return image_address(-PAGE_BYTES) - hone_config.block_bytes;
}

static void start_module(Process *process)
{
    Account *account = open_account(process);
    bool is_atomic = account->place == NO_INDEX;
    uint64_t block = is_atomic ? atomic_block() : THREAD_PAGE + account->window_offset;
    uint64_t first_counter = block + sizeof(RecordHeader);
    if (first_counter != FIRST_COUNTER_OFFSET || is_atomic)
        sites_move(first_counter, is_atomic);
    hone_state.place.origin = image_address(hone_config.module_origin);
    hone_state.place.first_word = first_counter / sizeof(uint64_t) | (is_atomic ? ATOMIC_BIT : 0);
    hone_state.place.table_word = hone_state.place.first_word + hone_config.target_table;
    hone_state.account = account;
}

static RecordHeader *new_block(Process *process, Account *account, uintptr_t address)
{
    return store_new_block(process, account, (StoredPlan){plan_record(), hone_config.block_bytes},
                           address);
}

/* Makes a block that is already mapped appear at `address` too, or failing that, plain memory. */
static void share_block(const Account *account, uintptr_t address)
{
    uint64_t size = hone_config.block_bytes;
    RecordHeader *block = account->any_block;
    if ((uintptr_t)block == address ||
        (block && SYSTEM(mremap, block, 0, size, MREMAP_MAYMOVE | MREMAP_FIXED, address) >= 0))
        return;
    if (block)
        store_add_caveat(block, CAVEAT_COUNTS_LOST);
    if (!map_private(address, size, PROT_READ | PROT_WRITE))
        give_up("out of memory");
}

/* The block is mapped outside the module too, where dlclose leaves it. */
static void attach_process(Process *process, Account *account)
{
    if (account->since_fork.started && hone_state.atomic_ready)
        return;
    if (!account->since_fork.started)
        new_block(process, account, (uintptr_t)account->any_block);
    share_block(account, atomic_block());
    store_count_run(account);
    __atomic_store_n(&hone_state.atomic_ready, &account->since_fork.started, __ATOMIC_RELEASE);
}

static void attach_thread(Process *process, Account *account)
{
    Thread thread;
    if (!identify_thread(&thread)) {
        /* The program has entered a sandbox; the thread keeps the window that it inherited. */
        if (account->any_block)
            store_add_caveat(account->any_block, CAVEAT_COUNTERS_SHARED);
        return;
    }
    bool is_shared;
    uint32_t window = windows_enter(process, thread, &is_shared);

    ThreadPage *page = (ThreadPage *)process->windows[window];
    uintptr_t address = (uintptr_t)page + account->window_offset;
    if (!page->has_block[account->place] && !new_block(process, account, address)) {
        share_block(account, address);
        is_shared = true;
    }
    page->has_block[account->place] = true;
    if (is_shared)
        store_add_caveat((RecordHeader *)address, CAVEAT_COUNTERS_SHARED);
    store_count_run(account);
    windows_set_mark(page, account->place, thread);
}

void hone_attach(uintptr_t *return_address __attribute__((unused)))
{
    uint64_t old_mask;
    Process *process = process_enter(&hone_state.process, &old_mask);
    if (!hone_state.account)
        start_module(process);
    if (hone_state.account->place == NO_INDEX)
        attach_process(process, hone_state.account);
    else
        attach_thread(process, hone_state.account);
    process_leave(process, old_mask);
}
