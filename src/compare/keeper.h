/* keeper.h - one timed run of a command. Each has a process of its own, the keeper, which adopts
 * whatever the command orphans. All the time of its children is therefore the command's, even when
 * several commands run at once. */
#pragma once

#include "compare/stand_ins.h"

enum { ANY_CORE = -1, KEPT_OUTPUT_BYTES = 16384, KEPT_ERROR_BYTES = 400 };

typedef struct {
    char **words;
    const StandIns *stand_ins; /* may be NULL */
    const char *input;
    uint32_t round; /* for $HONE_ROUND */
    int core;
    bool may_leave_processes; /* else they get a second to end, and are then killed */
} RunOrder;

typedef struct {
    double user, system, wall; /* seconds */
    uint64_t peak_bytes;       /* of the largest process */
} RunCost;

typedef struct {
    bool is_complete;
    Error failure; /* empty, unless the command could not be started */
    int status;    /* as from wait */
    bool left_processes;
    RunCost cost;
    uint64_t output_size, output_hash;
    char output_start[KEPT_OUTPUT_BYTES];
    char errors_end[KEPT_ERROR_BYTES + 1];
} RunResult;

/* For a new child, in which SIGCHLD is blocked. `result` is zeroed, and shared with the parent.
 * SIGTERM kills the command, as does the parent's death. */
_Noreturn void keep_run(const RunOrder *order, RunResult *result);

double monotonic_seconds(void);
