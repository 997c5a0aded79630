/* Loads, stores and divisions that look needless, and that something else sees. The argument names
 * a case, and each runs often enough to be hot. */
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>

#define APART __attribute__((noinline))

enum { ROUNDS = 20, PAGE = 4096, SPINS = 1000 };

static volatile int *_Atomic flag;
static volatile long spins;
static sigjmp_buf recovery;
static char *guard;

static void raise_flag(int signal)
{
    (void)signal;
    volatile int *waited_for = spins > SPINS ? atomic_exchange(&flag, NULL) : NULL;
    if (waited_for)
        *waited_for = 1;
}

static APART int spin(void)
{
    volatile int is_raised = 0;
    spins = 0;
    atomic_store_explicit(&flag, &is_raised, memory_order_release);
    while (!is_raised)
        spins++;
    flag = NULL;
    return is_raised;
}

static void *keep_raising(void *unused)
{
    for (;;)
        raise_flag(0);
    return unused;
}

static int by_thread(void)
{
    static pthread_t thread;
    return thread || !pthread_create(&thread, NULL, keep_raising, NULL) ? spin() : 0;
}

static int by_signal(void)
{
    signal(SIGALRM, raise_flag);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 500}, {0, 500}}, NULL);
    return spin();
}

static void recover(int signal)
{
    siglongjmp(recovery, signal);
}

static APART void read_guard(void)
{
    __asm__ volatile("mov (%0),%%eax; xor %%eax,%%eax" : : "r"(guard) : "eax", "cc");
}

static APART void compare_guard(void)
{
    __asm__ volatile("cmpb $0,(%0); xor %%eax,%%eax" : : "r"(guard) : "eax", "cc");
}

static APART void divide(void)
{
    __asm__ volatile("xor %%ecx,%%ecx; xor %%edx,%%edx; div %%ecx; xor %%eax,%%eax; xor %%edx,%%edx"
                     :
                     :
                     : "eax", "ecx", "edx", "cc");
}

static int faults(void (*function)(void))
{
    if (sigsetjmp(recovery, 1))
        return 1;
    function();
    return 0;
}

static int unused_results(void)
{
    return faults(read_guard) + faults(compare_guard) + faults(divide);
}

/* Only the second return reads the first store. */
static APART int stage_at_fault(void)
{
    volatile int stage = 0;
    if (sigsetjmp(recovery, 1))
        return stage;
    int first = (int)spins + 7;
    stage = first;
    *(volatile char *)guard = 1;
    stage = first + 1;
    return stage;
}

static const int CONSTANTS[PAGE / sizeof(int)] __attribute__((aligned(PAGE))) = {5};

static APART int changed_constant(void)
{
    int value;
    mprotect((void *)CONSTANTS, PAGE, PROT_READ | PROT_WRITE);
    __asm__ volatile("incl %1; mov %1,%0" : "=r"(value) : "m"(CONSTANTS[0]) : "cc");
    return value;
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        int (*run)(void);
    } cases[] = {{"thread", by_thread},
                 {"signal", by_signal},
                 {"unused", unused_results},
                 {"stage", stage_at_fault},
                 {"constant", changed_constant}};
    long sum = 0;
    guard = mmap(NULL, PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    signal(SIGSEGV, recover);
    signal(SIGFPE, recover);
    for (size_t i = 0; i < sizeof cases / sizeof *cases && argc > 1; i++)
        for (int round = 0; round < ROUNDS && !strcmp(argv[1], cases[i].name); round++)
            sum += cases[i].run();
    printf("%ld\n", sum);
}
