/* pass.h - what an optimizing pass is, and what it is given.
 *
 * A pass over a function finds its tables redirected, and no edge into its entry. It has to be
 * right whatever ran before it and whatever the counts are. It keeps the counts adding up and the
 * unwind state true; the manager tidies up after it. See code/reshape.h for the changes that many
 * make. */
#pragma once

#include "code/liveness.h"
#include "code/reshape.h"
#include "code/spares.h"
#include "flow/loops.h"
#include "profile/profile.h"

/* The analyses. The manager works one out when a pass asks for it, and keeps it while it holds. */
enum {
    PREDECESSORS = 1 << 0,
    LIVENESS = 1 << 1,
    LOOPS = 1 << 2,
    SAME_GRAPH = PREDECESSORS | LOOPS, /* for `keeps` */
    ALL_ANALYSES = SAME_GRAPH | LIVENESS,
};

typedef struct Head Head;
typedef struct Pass Pass;
typedef struct Providers Providers;

/* What the passes know of the module. */
typedef struct {
    ProfileMode mode;
    uint64_t instructions;      /* that ran, on the scale of the counts */
    const Head *const *heads;   /* by region number, of the functions that are done; or NULL */
    const Providers *providers; /* only in a process; or NULL */
    Spares spares;              /* only where heat_of can be above 0 */
    AddressRange constant_data; /* the same; see code/constant_data.h */
} ModuleView;

typedef struct {
    Function *function;
    const ModuleView *module;
    const ProfileFunction *profile; /* for its paths, which go by address */

    Predecessors predecessors;
    Liveness liveness; /* LIVENESS_COMPLETE */
    Loops loops;
    uint8_t valid; /* which of those three hold */
    uint8_t asked; /* by the running pass */

    const Pass *pass;         /* that is running */
    uint64_t changes, weight; /* by the running pass */
    double imported_misfit;   /* see code/verify.h: what came in with another function's counts */
} PassRun;

struct Pass {
    const char *name;
    const char *summary; /* starts with a verb: "copies ..." */
    uint8_t needs;       /* all that it may ask pass_provide for */
    uint8_t keeps;
    void (*run)(PassRun *run); /* NULL if it works on a module's copies; src/rewrite has those */
};

/* A pass must report each change, with how often that place ran. */
static inline void pass_changed(PassRun *run, uint64_t count)
{
    run->changes++;
    run->weight += count;
}

/* A pass asks once it knows that the function is worth it. Those that it has spoilt it takes out of
 * `valid` first. */
void pass_provide(PassRun *run, uint8_t analyses);

/* For a pass that works in rounds: tidies the function, and works those analyses out again. */
void pass_refresh(PassRun *run, uint8_t analyses);

/* Runs another pass as a part of the running one, which gets the credit for its changes. */
void pass_run_inner(PassRun *run, const Pass *pass);

/* A site, a probe or an exit: a no-op whose place others know. */
static inline bool instruction_is_marker(const Function *function, const Instruction *instruction)
{
    uint8_t operation = instruction->shape->operation;
    return operation == OP_SITE ||
           (operation == OP_NOP && instruction_is_copied(function, instruction));
}

static inline uint64_t hottest_count(const Function *function)
{
    uint64_t most = 0;
    VEC_EACH (block, &function->blocks)
        most = MAX(most, block->count);
    return most;
}

/* How often something ran in a million of the module's instructions. It is 0 where counts say too
 * little for code to be copied by them. */
static inline double heat_of(const PassRun *run, uint64_t count)
{
    const ModuleView *module = run->module;
    bool is_counted = module->mode == PROFILE_EXACT || module->mode == PROFILE_BURST;
    return is_counted ? 1e6 * (double)count / (double)MAX(module->instructions, 1) : 0;
}
