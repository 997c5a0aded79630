/* fold_branches.c - takes out a branch that always goes one way: by constants, or by an earlier
 * comparison of the same values. */
#include "passes/decisions.h"
#include "passes/value_walk.h"

static void fold_branches(PassRun *run)
{
    Function *function = run->function;
    Diversions diversions = {0};
    ValueWalk walk;
    if (!is_worth_valuing(run))
        return;
    walk_values(&walk, run);
    for (BlockId id = 0; id < function->blocks.count; id++) {
        const Block *block = function_block(function, id);
        uint32_t way = known_way(&walk.valuer, walk.at_end[id], block);
        if (way != NO_INDEX) {
            pass_changed(run, block->count);
            decide_branch(function, id, way, &diversions);
        }
    }
    value_walk_close(&walk);
    settle_diversions(run, &diversions);
}

const Pass FOLD_BRANCHES = {"fold-branches", "takes out branches whose way is known",
                            PREDECESSORS | LOOPS, 0, fold_branches};
