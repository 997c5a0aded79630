/* scenarios NAME [ARGUMENT] - calls work() a known number of times, in ways that trouble a counter.
 * Every call of work() executes the same instructions. */
#include <pthread.h>
#include <pwd.h>
#include <setjmp.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/wait.h>
#include <unistd.h>

#define SEPARATE __attribute__((noinline, used))

enum { ROUNDS = 100000, WORKERS = 4, WAVES = 3, DEPTH = 10, JUMPS = 50, CROWD = 1000 };

static char **arguments;
static _Thread_local volatile unsigned sink;
static pthread_barrier_t start_line;
static jmp_buf landing;

static SEPARATE void tick(unsigned value)
{
    sink += value;
}

static SEPARATE void work(void)
{
    for (unsigned i = 0; i < ROUNDS; i++) {
        if (i % 4 == 3)
            tick(i);
        else if (i % 7 == 0)
            sink ^= i;
    }
}

static void *worker(void *unused)
{
    pthread_barrier_wait(&start_line);
    work();
    return unused;
}

static void threads(void)
{
    pthread_t workers[WORKERS];
    pthread_barrier_init(&start_line, NULL, WORKERS + 1);
    for (int wave = 0; wave < WAVES; wave++) {
        for (int i = 0; i < WORKERS; i++)
            pthread_create(&workers[i], NULL, worker, NULL);
        worker(NULL);
        for (int i = 0; i < WORKERS; i++)
            pthread_join(workers[i], NULL);
    }
}

static void in_parent_and_children(void (*action)(void))
{
    work(); /* A child must not count this again. */
    for (int i = 0; i < WORKERS; i++)
        if (fork() == 0) {
            action();
            exit(0);
        }
    action();
    while (wait(NULL) > 0)
        ;
}

static void forks(void)
{
    in_parent_and_children(work);
}

static void forks_with_threads(void)
{
    in_parent_and_children(threads);
}

static SEPARATE void descend(int depth, void (*at_bottom)(void))
{
    tick(1);
    if (depth)
        descend(depth - 1, at_bottom);
    else
        at_bottom();
    sink = depth;
}

static void jump_out(void)
{
    longjmp(landing, 1);
}

static void long_jumps(void)
{
    for (volatile int i = 0; i < JUMPS; i++)
        if (!setjmp(landing))
            descend(DEPTH, i % 5 ? jump_out : work);
}

static void work_and_exit(void)
{
    work();
    exit(0);
}

static void deep_exit(void)
{
    descend(DEPTH, work_and_exit);
}

static void immediate_exit(void)
{
    work();
    _exit(0);
}

static void exec_self(void)
{
    work();
    execl("/proc/self/exe", "scenarios", "once", NULL);
}

static void exec_other(void)
{
    work();
    execl("/bin/true", "true", NULL);
}

static void spawn(void)
{
    char *words[] = {arguments[0], "once", NULL};
    work();
    posix_spawn(NULL, words[0], NULL, NULL, words, environ);
    wait(NULL);
    if (vfork() == 0) { // NOLINT(clang-analyzer-security.insecureAPI.vfork)
        execv(words[0], words);
        _exit(1);
    }
    wait(NULL);
    work();
}

static void *exec_self_in_thread(void *unused)
{
    exec_self();
    return unused;
}

static void exec_from_thread(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, exec_self_in_thread, NULL);
    pause();
}

/* The daemon works once its input has ended. */
static void start_daemon(void)
{
    if (fork())
        exit(0);
    setsid();
    while (getchar() != EOF)
        ;
    work();
}

/* Works once for each line of input. */
static void serve(void)
{
    char line[100];
    for (int served = 0; printf("served %d\n", served), fflush(stdout) == 0; served++) {
        if (!fgets(line, sizeof line, stdin))
            return;
        work();
    }
}

static void *crowd_member(void *unused)
{
    work();
    pthread_barrier_wait(&start_line);
    pause();
    return unused;
}

static void crowd(void)
{
    pthread_t thread;
    pthread_barrier_init(&start_line, NULL, CROWD + 1);
    for (int i = 0; i < CROWD; i++)
        if (pthread_create(&thread, NULL, crowd_member, NULL))
            exit(1);
    pthread_barrier_wait(&start_line);
    serve();
}

static void await_signal(void)
{
    work();
    puts("ready");
    fflush(stdout);
    pause();
}

static void fail(void)
{
    work();
    exit(3);
}

static void crash(void)
{
    work();
    raise(SIGKILL);
}

static SEPARATE void often(void)
{
    sink += 1;
}

static SEPARATE void sometimes(void)
{
    sink += 2;
}

static SEPARATE void seldom(void)
{
    sink += 3;
}

static SEPARATE void call_times(void (*volatile target)(void), int times)
{
    while (times--)
        target();
}

static void indirect_calls(void)
{
    call_times(seldom, 7);
    call_times(often, 7000);
    call_times(endpwent, 5);
    call_times(sometimes, 300);
}

/* Shows how the process was started, and leaves a line in the file that ARGUMENT names. */
static void describe(void)
{
    char line[100] = "";
    FILE *log = fopen(arguments[2], "a");
    work();
    printf("secure %lu\n", getauxval(AT_SECURE));
    for (char **word = arguments; *word; word++)
        printf("argument %s\n", *word);
    printf("input %s\n", fgets(line, sizeof line, stdin) ? line : "");
    if (!log || fputs("ran\n", log) < 0 || fclose(log))
        exit(1);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } scenarios[] = {
        {"once", work},
        {"threads", threads},
        {"fork", forks},
        {"fork-threads", forks_with_threads},
        {"longjmp", long_jumps},
        {"deep-exit", deep_exit},
        {"_exit", immediate_exit},
        {"exec-self", exec_self},
        {"exec-other", exec_other},
        {"exec-from-thread", exec_from_thread},
        {"spawn", spawn},
        {"daemon", start_daemon},
        {"serve", serve},
        {"crowd", crowd},
        {"await-signal", await_signal},
        {"fail", fail},
        {"crash", crash},
        {"indirect", indirect_calls},
        {"describe", describe},
    };
    arguments = argv;
    for (size_t i = 0; argc > 1 && i < sizeof scenarios / sizeof *scenarios; i++)
        if (!strcmp(argv[1], scenarios[i].name)) {
            scenarios[i].run();
            printf("%s %u\n", argv[1], sink);
            return 0;
        }
    return 2;
}
