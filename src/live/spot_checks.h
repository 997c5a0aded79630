/* spot_checks.h - samples by stopping a running thread, which needs no right to perf events. */
#pragma once

#include "live/tracee.h"

/* Where a thread was. */
typedef struct {
    const KnownFile *file; /* NULL in the kernel, or in code of no module */
    uint64_t address;      /* link-time; perhaps in a version */
} SpotCheck;

typedef VEC(SpotCheck) SpotCheckVec;

typedef struct {
    uint64_t interval; /* in nanoseconds; 0 for none */
    uint64_t next, next_census;
    IndexVec candidates; /* threads that have run of late */
    uint32_t next_candidate;
    SpotCheckVec checks;
    Arena arena;
} SpotChecker;

/* Brings each process's `recent_time` up to date, and the candidates. */
void take_census(SpotChecker *checker, Session *session);

/* At `checker->next`. */
void ask_for_spot_check(SpotChecker *checker, Session *session);

void spot_check_at_stop(SpotChecker *checker, Thread *thread);
