/* decisions.h - takes out branches whose way is known. The counts may have some of a branch's runs
 * on the other way, as those of a copy are only a share; such runs are then carried on from there.
 */
#pragma once

#include "passes/pass.h"

typedef struct {
    BlockId from, to;
    uint64_t count;
} Diversion;

typedef VEC(Diversion) Diversions;

/* The block then falls along that edge. */
void decide_branch(Function *function, BlockId id, uint32_t way, Diversions *diversions);

/* Makes the counts add up again. It has to come before the function is tidied. */
void settle_diversions(PassRun *run, const Diversions *diversions);
