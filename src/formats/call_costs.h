/* call_costs.h - the calls between a module's measured functions, and what each cost.
 *
 * The counts are exact. Counters do not tell which caller a callee was working for, so the costs
 * are estimates: a function's cost, with that of its callees, is shared among its callers by their
 * counts. A call that closes a cycle costs nothing, so that no instruction is paid for twice. */
#pragma once

#include "profile/profile.h"

typedef struct {
    uint64_t site; /* the calling instruction */
    uint64_t count;
    uint64_t inclusive_cost; /* in instructions */
    uint32_t callee;         /* index among the module's functions */
    bool closes_cycle;
} CostedCall;

typedef VEC(CostedCall) CostedCalls;

/* For each of the module's functions, the calls and tail calls that it made. */
CostedCalls *cost_calls(const ProfileModule *module, Arena *arena);
