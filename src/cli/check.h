/* check.h - `hone optimize --check`. Results wait in hidden folders beside their outputs, and take
 * their places only once the command has behaved the same with them. */
#pragma once

#include "cli/timing.h"
#include "rewrite/rewrite.h"

typedef struct {
    const char *output, *target; /* as named, and with its links followed */
    RewriteSummary summary;
} PendingResult;

typedef struct {
    const Arguments *arguments;
    Contest contest;
    StandIns results;
    VEC(PendingResult) pending; /* one for each of those */
    sigset_t signals_before;
} ResultCheck;

/* Refuses bad options before any work is done, and gives --input to the training too. */
bool check_begin(ResultCheck *check, const Arguments *arguments, Error *err);

/* Where to write what is meant for `output`, or NULL. */
const char *check_hold_back(ResultCheck *check, const Module *module, const char *output,
                            const RewriteSummary *summary, Error *err);

/* If `ok`, compares, and puts the results in place. Otherwise it only cleans up. */
bool check_finish(ResultCheck *check, bool ok, Error *err);
