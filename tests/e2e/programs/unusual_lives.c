/* unusual_lives.c - lives that few processes lead. The first argument names one; all print "ok". */
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static char **arguments;
static pthread_t main_thread;
static atomic_bool is_done;

static void require(int condition, const char *what)
{
    if (!condition) {
        printf("not so: %s\n", what);
        exit(1);
    }
}

static _Noreturn void succeed(void)
{
    puts("ok");
    exit(0);
}

static pthread_t start(void *(*function)(void *))
{
    pthread_t thread;
    require(pthread_create(&thread, NULL, function, NULL) == 0, "a thread starts");
    return thread;
}

static void use_library(void)
{
    void *library = dlopen("libm.so.6", RTLD_NOW);
    require(library != NULL, "the library loads");
    require(((double (*)(double))dlsym(library, "cbrt"))(8) == 2, "the library works");
    dlclose(library);
}

static void *load_once(void *unused)
{
    use_library();
    return unused;
}

static void *outlive_main(void *unused)
{
    (void)unused;
    pthread_join(main_thread, NULL);
    pthread_join(start(load_once), NULL);
    succeed();
}

static void main_ends_first(void)
{
    start(outlive_main);
    pthread_exit(NULL);
}

static void *replace_process(void *unused)
{
    execl(arguments[0], arguments[0], "main_ends_first", NULL);
    return unused;
}

static void thread_calls_exec(void)
{
    pthread_join(start(replace_process), NULL);
}

static void *do_nothing(void *unused)
{
    return unused;
}

static void threads_come_and_go(void)
{
    while (clock() < CLOCKS_PER_SEC / 2)
        pthread_join(start(do_nothing), NULL);
    succeed();
}

static void *start_successor(void *unused)
{
    pthread_detach(pthread_self());
    if (!is_done)
        start(start_successor);
    return unused;
}

static void threads_pass_a_baton(void)
{
    start(start_successor);
    puts("ready");
    fflush(stdout);
    getchar();
    is_done = 1;
    succeed();
}

static sigset_t block(int first, int second)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, first);
    sigaddset(&set, second);
    sigprocmask(SIG_BLOCK, &set, NULL);
    return set;
}

static void resize_is_pending(void)
{
    sigset_t set = block(SIGWINCH, SIGWINCH);
    kill(getpid(), SIGWINCH);
    use_library();
    require(sigtimedwait(&set, NULL, &(struct timespec){0}) == SIGWINCH, "the signal waits");
    succeed();
}

static void awaits_two_signals(void)
{
    sigset_t set = block((int)strtol(arguments[2], NULL, 10), (int)strtol(arguments[3], NULL, 10));
    puts("ready");
    fflush(stdout);
    for (int i = 0; i < 2; i++)
        require(sigtimedwait(&set, NULL, &(struct timespec){.tv_sec = 20}) > 0, "a signal comes");
    succeed();
}

static void *load_often(void *unused)
{
    for (int i = 0; i < 20; i++)
        use_library();
    is_done = 1;
    return unused;
}

static void *load_for_ever(void *unused)
{
    while (!is_done)
        use_library();
    return unused;
}

static void *sleep_for_ever(void *unused)
{
    while (!is_done)
        pause();
    return unused;
}

/* With many threads, hone takes long enough to arrive for a library to load meanwhile. */
static void loads_all_the_time(void)
{
    start(load_for_ever);
    for (int i = 0; i < 100; i++)
        start(sleep_for_ever);
    for (char line[16]; fgets(line, sizeof line, stdin); fflush(stdout))
        puts("ok");
    _exit(0);
}

/* Takes the addresses that hone has meanwhile taken in the parent, and keeps them until the end. */
static _Noreturn void guard_memory(int until_closed)
{
    enum { BLOCKS = 16, BYTES = 1 << 20 };
    char *blocks[BLOCKS], byte;
    for (int i = 0; i < BLOCKS; i++) {
        blocks[i] = mmap(NULL, BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        for (int at = 0; at < BYTES; at += BYTES / 8)
            blocks[i][at] = 1;
    }
    int damage = (int)read(until_closed, &byte, 1);
    for (int i = 0; i < BLOCKS; i++)
        for (int at = 0; at < BYTES; at += BYTES / 8)
            damage |= blocks[i][at] != 1;
    _exit(damage);
}

static void forks_while_loading(void)
{
    int ends[2], status;
    require(pipe(ends) == 0, "there is a pipe");
    signal(SIGHUP, SIG_IGN); /* which ends the recording */
    pthread_t loader = start(load_often);
    for (int i = 0; i < 200 && !is_done; i++) {
        if (fork() == 0) {
            close(ends[1]);
            guard_memory(ends[0]);
        }
        usleep(200);
    }
    pthread_join(loader, NULL);
    printf("%d\n", getpid());
    fflush(stdout);
    getchar();
    close(ends[1]);
    while (wait(&status) > 0)
        require(status == 0, "each child keeps its memory");
    succeed();
}

int main(int count, char **words)
{
#define LIFE(name)                                                                                 \
    {                                                                                              \
#name, name                                                                                \
    }
    static const struct {
        const char *name;
        void (*lead)(void);
    } lives[] = {LIFE(main_ends_first),      LIFE(thread_calls_exec),  LIFE(threads_come_and_go),
                 LIFE(resize_is_pending),    LIFE(awaits_two_signals), LIFE(forks_while_loading),
                 LIFE(threads_pass_a_baton), LIFE(loads_all_the_time)};
    arguments = words;
    main_thread = pthread_self();
    for (size_t i = 0; count > 1 && i < sizeof lives / sizeof *lives; i++)
        if (strcmp(words[1], lives[i].name) == 0)
            lives[i].lead();
    return 2;
}
