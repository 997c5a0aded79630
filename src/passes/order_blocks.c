/* order_blocks.c - orders a function's blocks as well as its kind of profile allows. */
#include "passes/passes.h"

static double all_runs(const Function *function)
{
    double runs = 0;
    VEC_EACH (block, &function->blocks)
        runs += (double)block->count;
    return runs;
}

/* It forgets the counts of rare blocks, which the edges into and out of them still have. */
static void order_by_samples(PassRun *run)
{
    double before = all_runs(run->function);
    order_sampled_blocks(run->function);
    run->imported_misfit += 2 * (before - all_runs(run->function));
}

void order_blocks_by_mode(PassRun *run)
{
    Function *function = run->function;
    if (run->module->mode == PROFILE_COVER)
        split_unused_blocks(function);
    else if (run->module->mode == PROFILE_SAMPLE)
        order_by_samples(run);
    else
        order_hot_blocks(function);
    pass_changed(run, function_block(function, BLOCK_ENTRY)->count);
}

const Pass ORDER_BLOCKS = {"order-blocks",
                           "lets hot edges fall through, and moves cold blocks away", 0,
                           ALL_ANALYSES, order_blocks_by_mode};
