/* order_blocks.c - orders a function's blocks as well as its kind of profile allows. */
#include "passes/passes.h"

void order_blocks_by_mode(PassRun *run)
{
    Function *function = run->function;
    if (run->module->mode == PROFILE_COVER)
        split_unused_blocks(function);
    else if (run->module->mode == PROFILE_SAMPLE)
        order_sampled_blocks(function);
    else
        order_hot_blocks(function);
    pass_changed(run, function_block(function, BLOCK_ENTRY)->count);
}

const Pass ORDER_BLOCKS = {"order-blocks",
                           "lets hot edges fall through, and moves cold blocks away", 0,
                           ALL_ANALYSES, order_blocks_by_mode};
