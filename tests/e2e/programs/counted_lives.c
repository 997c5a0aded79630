/* Calls work() in ways that are hard on counters. */
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { CALLS = 200000, THREADS = 4, WAVES = 25 };

static volatile int sink;
_Thread_local char more_than_dlopen_has_in_static_storage[1 << 16];

static void work(int n)
{
    if (n % 4 == 0)
        sink++;
}

static void *work_much(void *unused)
{
    for (int i = 0; i < CALLS; i++)
        work(i);
    return unused;
}

static void run_threads(void)
{
    for (int wave = 0; wave < WAVES; wave++) {
        pthread_t threads[THREADS];
        for (int i = 0; i < THREADS; i++)
            pthread_create(&threads[i], NULL, work_much, NULL);
        for (int i = 0; i < THREADS; i++)
            pthread_join(threads[i], NULL);
    }
}

/* Both go on in the function that forked, at the same time. */
static void run_forks(void)
{
    work_much(NULL);
    pid_t child = fork();
    for (int i = 0; i < CALLS * WAVES; i++)
        work(i);
    if (child == 0)
        _exit(0);
    waitpid(child, NULL, 0);
}

static void work_in_handler(int signal_number)
{
    (void)signal_number;
    work_much(NULL);
}

static void reload(const char *path)
{
    for (int i = 0; i < WAVES; i++) {
        void *library = dlopen(path, RTLD_NOW);
        int (*entry)(int, char **) = dlsym(library, "main");
        entry(2, (char *[]){NULL, (char[]){"once"}});
        dlclose(library);
    }
    if (fork() > 0)
        wait(NULL);
}

int main(int argc, char **argv)
{
    const char *how = argv[1];
    if (strcmp(how, "threads") == 0) {
        run_threads();
    } else if (strcmp(how, "fork") == 0) {
        run_forks();
    } else if (strcmp(how, "signal") == 0) {
        signal(SIGUSR1, work_in_handler);
        raise(SIGUSR1);
    } else if (argc > 2) {
        reload(argv[2]);
    } else {
        work_much(NULL);
    }
    if (strcmp(how, "kill") == 0)
        raise(SIGKILL);
    if (strcmp(how, "exec") == 0)
        execl(argv[0], argv[0], "once", NULL);
    return 0;
}
