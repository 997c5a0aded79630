/* contest.h - times commands against the first of them, the baseline. A round runs each once, in a
 * new random order, and gives each a pair with the baseline. */
#pragma once

#include "compare/runs.h"
#include "compare/statistics.h"

enum { MAX_CONTENDERS = 64, MAX_PAIRS = 100000 };

typedef enum { CPU_CLOCK, WALL_CLOCK } ContestClock;

typedef struct {
    const char *name;
    const char *text; /* the command as the user gave it, or NULL */
    char **words;
    char **preparation;        /* runs before each run, untimed; may be NULL */
    const StandIns *stand_ins; /* may be NULL */
    VEC(RunCost) costs;        /* by round */
    int status;                /* of its last run, as from wait */
} Contender;

typedef struct {
    uint32_t warmups, max_pairs;
    bool is_fixed; /* runs max_pairs, however tight the interval */
    Precision precision;
    double seconds;
    bool is_strict; /* the time limit ends runs, and does not wait for FEWEST_PAIRS */
    ContestClock clock;
    bool together; /* a round's commands share one core, and each core has a round */
    bool ignores_output, ignores_status;
    const char *input;
} ContestRules;

typedef enum { STILL_RUNNING, IS_TIGHT, AT_PAIR_LIMIT, AT_TIME_LIMIT, INTERRUPTED } ContestEnd;

typedef struct Contest {
    ContestRules rules;
    Contender contenders[MAX_CONTENDERS];
    uint32_t count;
    void (*notify)(const char *line);
    void (*progress)(const struct Contest *contest); /* may be NULL */

    uint32_t pairs;
    ContestEnd end;
    int end_signal;
    bool output_varies; /* the baseline's own, so none is compared */
    bool disagrees;     /* that is the error */
    Arena arena;
} Contest;

/* It is an error if the commands disagree, or if not one round was completed. */
bool contest_run(Contest *contest, Error *err);

/* Never zero. */
double cost_seconds(RunCost cost, ContestClock clock);

MedianEstimate contest_seconds(const Contest *contest, uint32_t index, ContestClock clock);

/* Against the baseline. */
MedianEstimate contest_ratio(const Contest *contest, uint32_t index, ContestClock clock);
