/* clock.h - times, all in nanoseconds. */
#pragma once

#include <sys/types.h>
#include <time.h>

#include "base/common.h"

enum { MILLISECOND = 1000000, SECOND = 1000000000 };

static inline uint64_t nanoseconds_in(struct timespec time)
{
    return (uint64_t)time.tv_sec * SECOND + (uint64_t)time.tv_nsec;
}

static inline struct timespec timespec_of(uint64_t nanoseconds)
{
    return (struct timespec){(time_t)(nanoseconds / SECOND), (long)(nanoseconds % SECOND)};
}

static inline uint64_t clock_nanoseconds(clockid_t clock)
{
    struct timespec time = {0};
    clock_gettime(clock, &time);
    return nanoseconds_in(time);
}

static inline uint64_t monotonic_nanoseconds(void)
{
    return clock_nanoseconds(CLOCK_MONOTONIC);
}

/* Over all its threads; 0 if it is gone. */
static inline uint64_t process_cpu_time(pid_t pid)
{
    clockid_t clock;
    return clock_getcpuclockid(pid, &clock) == 0 ? clock_nanoseconds(clock) : 0;
}

static inline uint64_t thread_cpu_time(void)
{
    return clock_nanoseconds(CLOCK_THREAD_CPUTIME_ID);
}
