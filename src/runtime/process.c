/* process.c - finds or makes the memory that all instrumented modules of a process share. */
#include <elf.h>
#include <linux/futex.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <time.h>

#include "runtime/state.h"
#include "runtime/system.h"

/* Change the last digit with the layout of state.h: runtimes that differ then keep apart. */
#define SIGNATURE UINT64_C(0x3154522d454e4f48) /* "HONE-RT1" */

enum { PATIENCE_MILLISECONDS = 100 };

static Process *new_process(void)
{
    Process *process = (Process *)map_private(0, sizeof *process, PROT_READ | PROT_WRITE);
    if (!process)
        give_up("out of memory");
    SYSTEM(madvise, &process->since_fork, sizeof process->since_fork, MADV_WIPEONFORK);
    return process;
}

/* Every signal is blocked already, so this only makes the kernel read the address. */
static bool is_readable(const void *address)
{
    return SYSTEM(rt_sigprocmask, SIG_BLOCK, address, NULL, sizeof(uint64_t)) == 0;
}

/* Another thread may have mapped the page and not yet signed it. */
static Process *await_signature(const ThreadPage *page)
{
    for (int i = 0; i < PATIENCE_MILLISECONDS && is_readable(page); i++) {
        uint64_t signature = __atomic_load_n(&page->signature, __ATOMIC_ACQUIRE);
        if (signature)
            return signature == SIGNATURE ? page->process : NULL;
        struct timespec millisecond = {.tv_nsec = 1000000};
        SYSTEM(nanosleep, &millisecond);
    }
    return NULL;
}

/* NULL if the meeting place is not hone's to use. */
static Process *meet(void)
{
    ThreadPage *page = (ThreadPage *)THREAD_PAGE;
    long mapped = SYSTEM(mmap, page, PAGE_BYTES, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1);
    if (mapped != THREAD_PAGE) {
        if (mapped >= 0) /* kernels before 4.17 take the address as a hint */
            SYSTEM(munmap, mapped, PAGE_BYTES);
        return await_signature(page);
    }
    page->process = new_process();
    __atomic_store_n(&page->signature, SIGNATURE, __ATOMIC_RELEASE);
    return page->process;
}

static Process *join(Process **own)
{
    Process *known = __atomic_load_n(own, __ATOMIC_ACQUIRE);
    if (known)
        return known;
    Process *process = meet();
    if (!process) {
        process = new_process();
        process->gs_is_taken = true;
    }
    bool first = __atomic_compare_exchange_n(own, &known, process, false, __ATOMIC_ACQ_REL,
                                             __ATOMIC_ACQUIRE);
    return first ? process : known;
}

Process *process_enter(Process **own, uint64_t *old_mask)
{
    /* A handler that ran instrumented code would wait for the lock for ever. */
    *old_mask = signals_block();
    Process *process = join(own);
    while (__atomic_exchange_n(&process->since_fork.lock, 1, __ATOMIC_ACQUIRE))
        SYSTEM(futex, &process->since_fork.lock, FUTEX_WAIT_PRIVATE, 1);
    return process;
}

void process_leave(Process *process, uint64_t old_mask)
{
    __atomic_store_n(&process->since_fork.lock, 0, __ATOMIC_RELEASE);
    SYSTEM(futex, &process->since_fork.lock, FUTEX_WAKE_PRIVATE, 1);
    signals_restore(old_mask);
}

Account *process_find_account(const Process *process, uint64_t plan)
{
    Account *account = process->accounts;
    while (account && account->plan != plan)
        account = account->next;
    return account;
}

Account *process_add_account(Process *process, uint64_t plan, size_t size)
{
    Account *account = (Account *)map_private(0, size, PROT_READ | PROT_WRITE);
    if (!account)
        give_up("out of memory");
    SYSTEM(madvise, &account->since_fork, sizeof account->since_fork, MADV_WIPEONFORK);
    account->plan = plan;
    account->place = NO_INDEX;
    account->next = process->accounts;
    process->accounts = account;
    return account;
}

bool process_is_privileged(Process *process)
{
    long file = SYSTEM(open, "/proc/self/auxv", O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return SYSTEM(prctl, PR_GET_DUMPABLE) != 1;
    long size = SYSTEM(read, file, process->scratch, sizeof process->scratch);
    SYSTEM(close, file);
    for (long offset = 0; offset + (long)sizeof(Elf64_auxv_t) <= size;
         offset += sizeof(Elf64_auxv_t)) {
        Elf64_auxv_t entry;
        memcpy(&entry, process->scratch + offset, sizeof entry);
        if (entry.a_type == AT_SECURE)
            return entry.a_un.a_val != 0;
    }
    return true;
}

const BlockOwner *process_as_owner(Process *process)
{
    BlockOwner *owner = &process->since_fork.owner;
    if (owner->birth)
        return owner;
    struct stat pid_namespace = {0};
    SYSTEM(stat, "/proc/self/ns/pid", &pid_namespace);
    struct timespec now = {0};
    SYSTEM(clock_gettime, CLOCK_REALTIME, &now);
    owner->pid = SYSTEM(getpid, 0);
    owner->pid_namespace = pid_namespace.st_ino;
    owner->birth = (uint64_t)now.tv_sec << 30 | now.tv_nsec | 1;
    return owner;
}
