/* attach.c - the slow path: starts a module, and gives the calling thread counters for it. */
#include <asm/prctl.h>
#include <signal.h>

#include "runtime/state.h"
#include "runtime/system.h"

/* Threads share blocks once a process has this many for a module, and this much disk in them. */
enum { BLOCK_COUNT_ALLOWED = 64, BLOCK_BYTES_ALLOWED = 1 << 30 };

#define ATOMIC_BIT (UINT64_C(1) << 63)

static Account *open_account(Process *process)
{
    for (Account *account = process->accounts; account; account = account->next)
        if (account->plan == plan_record()->plan)
            return account;

    Account *account = (Account *)map_private(0, sizeof *account, PROT_READ | PROT_WRITE);
    if (!account)
        give_up("out of memory");
    SYSTEM(madvise, &account->since_fork, sizeof account->since_fork, MADV_WIPEONFORK);
    account->plan = plan_record()->plan;
    account->place = NO_INDEX;
    choose_profile_path(process, account);
    windows_add_place(process, account);
    account->next = process->accounts;
    process->accounts = account;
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

/* NULL if there is none to be had. */
static RecordHeader *new_block(Process *process, Account *account, uintptr_t address)
{
    uint32_t count = account->since_fork.block_count;
    if (!account->path[0] ||
        (count >= BLOCK_COUNT_ALLOWED && count * hone_config.block_bytes >= BLOCK_BYTES_ALLOWED))
        return NULL;

    long cause;
    RecordHeader *block = store_map_block(account, process_as_owner(process), address, &cause);
    if (block) {
        account->since_fork.block_count++;
        account->any_block = block;
    } else if (!account->any_block && !account->complained) {
        /* Only at the start: later, descriptor 2 may be one of the program's files. */
        complain("not counting into ", account->path, store_explain(cause));
        account->complained = true;
    }
    return block;
}

static void add_caveat(RecordHeader *block, uint32_t caveat)
{
    __atomic_fetch_or(&block->caveats, caveat, __ATOMIC_RELAXED);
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
        add_caveat(block, CAVEAT_COUNTS_LOST);
    if (!map_private(address, size, PROT_READ | PROT_WRITE))
        give_up("out of memory");
}

static void count_run(Account *account)
{
    if (!account->since_fork.started && account->any_block)
        __atomic_fetch_add(&account->any_block->runs, 1, __ATOMIC_RELAXED);
    __atomic_store_n(&account->since_fork.started, true, __ATOMIC_RELEASE);
}

/* The block is mapped outside the module too, where dlclose leaves it. */
static void attach_process(Process *process, Account *account)
{
    if (account->since_fork.started && hone_state.atomic_ready)
        return;
    if (!account->since_fork.started)
        new_block(process, account, (uintptr_t)account->any_block);
    share_block(account, atomic_block());
    count_run(account);
    __atomic_store_n(&hone_state.atomic_ready, &account->since_fork.started, __ATOMIC_RELEASE);
}

static void set_mark(ThreadPage *page, uint32_t place)
{
    uint64_t mark = THREAD_PAGE + offsetof(ThreadPage, marks) + place * sizeof *page->marks;
    uint64_t thread_pointer;
    __asm__ volatile("mov %%fs:0, %0" : "=r"(thread_pointer));
    page->marks[place] = mark - thread_pointer;
    __atomic_store_n(&hone_state.mark, mark, __ATOMIC_RELEASE);
}

static void attach_thread(Process *process, Account *account)
{
    Thread thread = {.pid = SYSTEM(getpid, 0), .tid = SYSTEM(gettid, 0)};
    if (SYSTEM(arch_prctl, ARCH_GET_FS, &thread.fs_base) != 0) {
        /* The program has entered a sandbox; the thread keeps the window that it inherited. */
        if (account->any_block)
            add_caveat(account->any_block, CAVEAT_COUNTERS_SHARED);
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
        add_caveat((RecordHeader *)address, CAVEAT_COUNTERS_SHARED);
    count_run(account);

    /* The fast path reads %fs:0, so it is closed while any thread that has come has no TLS. */
    if (thread.fs_base)
        set_mark(page, account->place);
    else
        hone_state.mark = 0;
}

void hone_attach(void)
{
    /* A handler that ran instrumented code would wait for the lock for ever. */
    uint64_t all_signals = UINT64_MAX, old_mask = 0;
    SYSTEM(rt_sigprocmask, SIG_SETMASK, &all_signals, &old_mask, sizeof old_mask);
    Process *process = process_join();
    process_lock(process);

    if (!hone_state.account)
        start_module(process);
    if (hone_state.account->place == NO_INDEX)
        attach_process(process, hone_state.account);
    else
        attach_thread(process, hone_state.account);

    process_unlock(process);
    SYSTEM(rt_sigprocmask, SIG_SETMASK, &old_mask, NULL, sizeof old_mask);
}
