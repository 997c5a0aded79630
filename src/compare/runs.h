/* runs.h - starts keepers and waits for them, for a deadline, or for the user to end it all. */
#pragma once

#include <signal.h>

#include "compare/keeper.h"

typedef struct {
    double deadline; /* by monotonic_seconds */
    bool is_late;
    int end_signal; /* or 0 */
} RunLimits;

/* Blocks SIGCHLD and the signals that ask hone to end, which run_at_once then takes. */
void hold_end_signals(sigset_t *before);

/* False also if the runs were cut short; `limits` then says why, and `err` is not set. */
bool run_at_once(const RunOrder *orders, RunResult *const *results, uint32_t count,
                 RunLimits *limits, Error *err);

/* "exits with status 1 (its last line on stderr)" */
const char *describe_ending(const RunResult *result, Arena *arena);

/* "line 3 is 'x', not 'y'" */
const char *describe_other_output(const RunResult *result, const RunResult *expected, Arena *arena);
