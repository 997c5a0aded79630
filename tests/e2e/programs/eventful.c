/* eventful NAME [ARGUMENT] - does what a tool should hear of, and prints what it knows of that. */
#include <asm/prctl.h>
#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { THREADS = 3, LOADS = 3, STEPS = 5, PAGE = 4096, CROWD = 4200, SMALL_STACK = 64 << 10 };

static char **arguments;
static pthread_barrier_t all_there;

static void *introduce(void *unused)
{
    dprintf(STDOUT_FILENO, "%d %d\n", getpid(), gettid());
    return unused;
}

static void family(void)
{
    pthread_t thread;
    introduce(NULL);
    for (int i = 0; i < THREADS; i++)
        if (pthread_create(&thread, NULL, introduce, NULL) == 0)
            pthread_join(thread, NULL);
    if (fork() == 0) {
        introduce(NULL);
        execl("/bin/true", "true", NULL);
    }
    wait(NULL);
}

static void libraries(void)
{
    for (int i = 0; i < LOADS; i++) {
        struct link_map *map;
        void *library = dlopen(arguments[2], RTLD_NOW);
        if (!library || dlinfo(library, RTLD_DI_LINKMAP, (void *)&map))
            exit(1);
        unsigned (*step)(unsigned) = (unsigned (*)(unsigned))dlsym(library, "library_step");
        for (unsigned value = 0; value < STEPS; value++)
            step(value);
        printf("%lu\n", map->l_addr);
        dlclose(library);
    }
}

static void do_nothing(int signal)
{
    (void)signal;
}

/* The first signal is ignored, and would not even wake a program that is not traced. */
static void interruptions(void)
{
    sigset_t none, both;
    sigemptyset(&none);
    sigemptyset(&both);
    sigaddset(&both, SIGUSR1);
    sigaddset(&both, SIGUSR2);
    sigprocmask(SIG_BLOCK, &both, NULL);
    signal(SIGUSR1, SIG_IGN);
    signal(SIGUSR2, do_nothing);
    raise(SIGUSR1);
    syscall(SYS_ppoll, NULL, 0, &(struct timespec){0, 1000}, &none, sizeof(long));
    raise(SIGUSR2);
    sigsuspend(&none);
}

static void generate(void)
{
    unsigned char *code =
        mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    code[0] = 0xc3; /* ret */
    if (mprotect(code, PAGE, PROT_READ | PROT_EXEC) == 0)
        ((void (*)(void))code)();
}

static void share_code(void)
{
    int segment = shmget(IPC_PRIVATE, PAGE, 0700);
    shmat(segment, NULL, SHM_EXEC);
    shmctl(segment, IPC_RMID, NULL);
}

static void *wait_for_all(void *unused)
{
    pthread_barrier_wait(&all_there);
    return unused;
}

static void crowd(void)
{
    pthread_t thread;
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, SMALL_STACK);
    pthread_barrier_init(&all_there, NULL, CROWD + 1);
    for (int i = 0; i < CROWD; i++)
        if (pthread_create(&thread, &small, wait_for_all, NULL))
            exit(1);
    wait_for_all(NULL);
}

#ifdef USES_GS
static void use_gs(void)
{
    static long word = 42;
    long found;
    syscall(SYS_arch_prctl, ARCH_SET_GS, &word);
    __asm__ volatile("mov %%gs:0, %0" : "=r"(found));
    printf("%ld\n", found);
}
#endif

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } scenarios[] = {
        {"family", family},     {"libraries", libraries}, {"interruptions", interruptions},
        {"generate", generate}, {"crowd", crowd},         {"share_code", share_code},
#ifdef USES_GS
        {"gs", use_gs},
#endif
    };
    arguments = argv;
    for (size_t i = 0; argc > 1 && i < sizeof scenarios / sizeof *scenarios; i++)
        if (!strcmp(argv[1], scenarios[i].name))
            scenarios[i].run();
    return 0;
}
