/* Spends CPU time in a thread, a child, a signal handler and a library that it loads, and then
 * again after exec. It starts once its input has ended. */
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static volatile int sink;

static long used_nanoseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

#define BUSY(name)                                                                                 \
    void name(int step);                                                                           \
    __attribute__((noinline, weak)) void name(int step)                                            \
    {                                                                                              \
        for (long end = used_nanoseconds() + 50000000; used_nanoseconds() < end;)                  \
            for (int i = 0; i < 100000; i++)                                                       \
                sink += step;                                                                      \
    }

#ifdef LIBRARY
BUSY(in_library)
#else
BUSY(in_thread)
BUSY(in_child)
BUSY(in_handler)
BUSY(after_exec)

static void wait_for_start(void)
{
    char byte;
    while (read(STDIN_FILENO, &byte, 1) > 0)
        continue;
}

static void *run_thread(void *unused)
{
    wait_for_start();
    in_thread(1);
    return unused;
}

int main(int count, char **arguments)
{
    if (count > 1) {
        after_exec(1);
        return 0;
    }
    pthread_t thread;
    if (pthread_create(&thread, NULL, run_thread, NULL) != 0 || write(STDOUT_FILENO, "r", 1) != 1)
        return 1;
    pthread_join(thread, NULL);
    if (fork() == 0) {
        in_child(1);
        return 0;
    }
    wait(NULL);
    signal(SIGUSR1, in_handler);
    raise(SIGUSR1);
    void *library = dlopen("./library.so", RTLD_NOW);
    ((void (*)(int))dlsym(library, "in_library"))(1);
    dlclose(library);
    return execl(arguments[0], arguments[0], "again", NULL);
}
#endif
