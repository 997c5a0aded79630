/* diff_findings.h - what a comparison of two profiles finds, before it is shown. */
#pragma once

#include <string.h>

#include "profile/match.h"
#include "report/diff.h"

typedef struct {
    const ProfileModule *modules[SIDE_COUNT]; /* one may be NULL */
    ModuleMatch match;                        /* if neither is */
    bool is_selected;

    /* What the two modes allow. */
    bool is_comparable;
    bool only_coverage; /* a block then costs its instructions once, however often it ran */
    bool has_coverage;  /* what has no count certainly did not run */
    ProfileMode units[SIDE_COUNT]; /* the modes whose units the costs are in */

    uint64_t costs[SIDE_COUNT];
    uint64_t totals[SIDE_COUNT];   /* of all modules whose cost is of this kind */
    uint64_t compared[SIDE_COUNT]; /* the cost of the functions that are compared */
    double similarity;
    uint32_t unmeasured; /* functions that ran on one side, and were not measured on the other */
    uint32_t unmatched;  /* blocks that ran in changed functions, and are not on the other side */
} ModulePair;

typedef struct {
    ModulePair *modules;
    const ProfileFunction *functions[SIDE_COUNT]; /* one may be NULL */
    uint64_t costs[SIDE_COUNT];
} FunctionPair;

typedef enum {
    FOUND_HOTTER,
    FOUND_COLDER,
    FOUND_APPEARED,
    FOUND_VANISHED,
    FOUND_CALLS,
    FOUND_CALL_EDGE,
    FOUND_BRANCH,
    FOUND_GAINED,
    FOUND_LOST,
    FINDING_KINDS,
} FindingKind;

typedef struct {
    double size; /* the largest is shown first */
    uint32_t sequence;
    const FunctionPair *pair;
    uint64_t counts[SIDE_COUNT]; /* of calls, or of a branch's runs */
    union {
        const ProfileFunction *callee; /* NULL: outside the module */
        struct {
            uint64_t addresses[SIDE_COUNT];
            uint64_t taken[SIDE_COUNT]; /* in the sense that the branch has in B */
        } branch;
        struct {
            AddressVec blocks;
            uint64_t instructions;
        } coverage;
    };
} Finding;

typedef VEC(Finding) Findings;

typedef struct {
    Study *studies;
    VEC(ModulePair) modules;
    Findings findings[FINDING_KINDS]; /* each sorted */
    double similarity;
    Arena arena;
    bool source_has_file, source_has_function; /* then a pattern need not match in a binary */
} Diff;

/* A smaller change would show as none. */
#define LEAST_CHANGE_OF_SHARE 0.00005

#define WHY_NOT_COMPARABLE "coverage has no heat, and bursts and samples do not show what never ran"

/* Fills in `modules`, as far as their costs and totals. */
void pair_modules(Diff *diff);

/* Fills in all the rest. */
bool compare_modules(Diff *diff, const DiffOptions *options, Error *err);

/* Adds what there is to say of the blocks, branches and calls in a pair of functions. Returns the
 * pairing of their blocks, in `scratch`; it is empty unless both have graphs. */
Pairing compare_graphs(Diff *diff, const FunctionPair *pair, Arena *scratch);

void add_finding(Diff *diff, FindingKind kind, Finding finding);

uint64_t block_cost(const ModulePair *pair, const ProfileBlock *block);
uint64_t paired_function_cost(const ModulePair *pair, const ProfileFunction *function);

/* B if it has the module, or else A. */
static inline Side module_side(const ModulePair *pair)
{
    return pair->modules[SIDE_NEW] ? SIDE_NEW : SIDE_OLD;
}

static inline bool has_both(const ModulePair *pair)
{
    return pair->modules[SIDE_OLD] && pair->modules[SIDE_NEW];
}

static inline bool is_same_build(const ModulePair *pair)
{
    return has_both(pair) && memcmp(pair->modules[SIDE_OLD]->identity,
                                    pair->modules[SIDE_NEW]->identity, MODULE_IDENTITY_BYTES) == 0;
}

/* Whether they mean the same on both sides. */
static inline bool has_counts(const ModulePair *pair)
{
    return pair->units[SIDE_OLD] == pair->units[SIDE_NEW];
}

static inline bool has_calls(const ModulePair *pair)
{
    return has_counts(pair) && !pair->only_coverage && pair->units[SIDE_NEW] != PROFILE_SAMPLE;
}
