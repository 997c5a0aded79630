/* process.c - finds or makes the memory that all instrumented modules of a process share. */
#include <linux/futex.h>
#include <signal.h>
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

Process *process_join(void)
{
    Process *known = __atomic_load_n(&hone_state.process, __ATOMIC_ACQUIRE);
    if (known)
        return known;
    Process *process = meet();
    if (!process) {
        process = new_process();
        process->gs_is_taken = true;
    }
    bool first = __atomic_compare_exchange_n(&hone_state.process, &known, process, false,
                                             __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE);
    return first ? process : known;
}

void process_lock(Process *process)
{
    while (__atomic_exchange_n(&process->since_fork.lock, 1, __ATOMIC_ACQUIRE))
        SYSTEM(futex, &process->since_fork.lock, FUTEX_WAIT_PRIVATE, 1);
}

void process_unlock(Process *process)
{
    __atomic_store_n(&process->since_fork.lock, 0, __ATOMIC_RELEASE);
    SYSTEM(futex, &process->since_fork.lock, FUTEX_WAKE_PRIVATE, 1);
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
