/* Preloaded into a program, this wakes every half millisecond on a thread of its own, and at the
 * end prints the longest time that it overslept. hone stops all threads to switch code, so that is
 * at least the longest pause. */
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <time.h>

enum { NAP = 500000, NANOSECONDS = 1000000000 };

static atomic_long longest;

static long now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * NANOSECONDS + time.tv_nsec;
}

static void *watch(void *unused)
{
    /* Without the right to this, waiting for a core counts too. */
    pthread_setschedparam(pthread_self(), SCHED_FIFO, &(struct sched_param){.sched_priority = 1});
    for (long last = now();;) {
        nanosleep(&(struct timespec){.tv_nsec = NAP}, NULL);
        long time = now();
        if (time - last - NAP > longest)
            longest = time - last - NAP;
        last = time;
    }
    return unused;
}

__attribute__((constructor)) static void start(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, watch, NULL);
}

__attribute__((destructor)) static void report(void)
{
    fprintf(stderr, "longest stall: %f s\n", (double)longest / NANOSECONDS);
}
