/* A thread stays in the loop of one of two phases, and checks its own results. Each line of input
 * is answered once that thread has got on:
 *
 *     where         "new" or "original": the code that it mostly runs in
 *     fork          the same, for a child that enters the phase anew
 *     address       a place in that code, in decimal
 *     second        "ok", and so for these: go on to the second phase,
 *     first         return to the first,
 *     scribble      change a byte of the program's code that never runs,
 *     confine       install a seccomp filter,
 *     exec          start the program again
 *
 * The end of input ends the process. */
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <ucontext.h>

#include "filter.h"

#define SEPARATE __attribute__((noinline, used, aligned(PAGE)))
#define REQUIRE(condition) ((condition) || (perror(#condition), _exit(1), 0))

enum { PAGE = 4096, STEPS = 40000, SAMPLES = 15 };

extern const char __executable_start[], etext[];

static atomic_int is_second, samples, samples_outside;
static volatile unsigned long rounds;
static uintptr_t places[SAMPLES];
static pthread_t worker;

static SEPARATE unsigned twice(unsigned number)
{
    return 2 * number;
}

static SEPARATE void first_phase(void)
{
    for (; !is_second; rounds++) {
        volatile unsigned sum = 0;
        for (unsigned i = 0; i < STEPS; i++)
            sum += i;
        REQUIRE(twice(sum) == STEPS * (STEPS - 1));
    }
}

static SEPARATE void second_phase(void)
{
    for (; is_second; rounds++) {
        volatile unsigned sum = 0;
        for (unsigned i = 0; i < STEPS; i++)
            sum += 2 * i + 1;
        REQUIRE(sum == STEPS * STEPS);
    }
}

static SEPARATE void never_run(void)
{
    _exit(2);
}

static void *work(void *unused)
{
    for (;; second_phase())
        first_phase();
    return unused;
}

static void take_sample(int number, siginfo_t *signal, void *context)
{
    (void)number, (void)signal;
    const char *place = (const char *)((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP];
    samples_outside += place < __executable_start || place >= etext;
    places[samples] = (uintptr_t)place;
    samples++;
}

static void await_rounds(void)
{
    for (unsigned long seen = rounds; rounds - seen < 2;)
        nanosleep(&(struct timespec){0, 200000}, NULL);
}

static const char *where(void)
{
    samples = samples_outside = 0;
    for (int i = 0; i < SAMPLES; i++) {
        await_rounds();
        REQUIRE(pthread_kill(worker, SIGUSR1) == 0);
        while (samples == i)
            await_rounds();
    }
    return 2 * samples_outside > SAMPLES ? "new" : "original";
}

static int compare_places(const void *left, const void *right)
{
    uintptr_t a = *(const uintptr_t *)left, b = *(const uintptr_t *)right;
    return (a > b) - (a < b);
}

/* The median, since a sample may fall in twice(). */
static const char *address(void)
{
    static char text[32];
    where();
    qsort(places, SAMPLES, sizeof *places, compare_places);
    snprintf(text, sizeof text, "%lu", places[SAMPLES / 2]);
    return text;
}

static const char *where_in_child(void)
{
    int status;
    pid_t child = fork();
    if (child == 0) {
        REQUIRE(pthread_create(&worker, NULL, work, NULL) == 0);
        _exit(strcmp(where(), "new") ? 'o' : 'n');
    }
    REQUIRE(waitpid(child, &status, 0) == child && WIFEXITED(status) && WEXITSTATUS(status) > 2);
    return WEXITSTATUS(status) == 'n' ? "new" : "original";
}

static void scribble(void)
{
    REQUIRE(mprotect((void *)never_run, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC) == 0);
    *(volatile uint8_t *)never_run ^= 1;
    REQUIRE(mprotect((void *)never_run, PAGE, PROT_READ | PROT_EXEC) == 0);
}

static const char *obey(const char *line, char *program)
{
    if (!strcmp(line, "where\n"))
        return where();
    if (!strcmp(line, "address\n"))
        return address();
    if (!strcmp(line, "fork\n"))
        return where_in_child();
    if (!strcmp(line, "first\n") || !strcmp(line, "second\n"))
        is_second = *line == 's';
    if (!strcmp(line, "scribble\n"))
        scribble();
    if (!strcmp(line, "confine\n"))
        filter_calls((const int[]){SYS_socketpair, SYS_mremap}, 2, SECCOMP_RET_KILL_PROCESS,
                     SECCOMP_RET_ALLOW);
    if (!strcmp(line, "exec\n"))
        REQUIRE(execl(program, program, "again", NULL) == 0);
    await_rounds();
    return "ok";
}

int main(int argc, char **argv)
{
    char line[100];
    sigaction(SIGUSR1, &(struct sigaction){.sa_sigaction = take_sample, .sa_flags = SA_SIGINFO},
              NULL);
    REQUIRE(pthread_create(&worker, NULL, work, NULL) == 0);
    if (argc > 1)
        dprintf(STDOUT_FILENO, "ok\n");
    while (fgets(line, sizeof line, stdin))
        dprintf(STDOUT_FILENO, "%s\n", obey(line, argv[0]));
    _exit(0);
}
