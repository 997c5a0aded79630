/* order_sampled_blocks.c - inferred counts are guesses, and the compiler's order was a guess too,
 * so it stays unless the samples clearly speak against it. */
#include "passes/passes.h"

enum {
    FALL_THROUGH_WEIGHT = 2,
    RARITY = 100, /* a block is cold below one in so many calls, if no sample is to be expected */
};

static void favour_fall_throughs(Function *function)
{
    for (uint32_t i = 0; i + 1 < function->order.count; i++)
        EACH_SUCCESSOR (edge, function, function_block(function, function->order.items[i]))
            if (edge->to == function->order.items[i + 1])
                edge->count *= FALL_THROUGH_WEIGHT;
}

static void forget_rare_blocks(Function *function)
{
    uint64_t limit =
        MIN(function_block(function, BLOCK_ENTRY)->count, INSTRUCTIONS_PER_SAMPLE) / RARITY;
    VEC_EACH (block, &function->blocks)
        if (block->count < limit)
            block->count = 0;
}

void order_sampled_blocks(Function *function)
{
    Edge *inferred =
        arena_copy(function->arena, function->edges.items, function->edges.count, sizeof *inferred);
    forget_rare_blocks(function);
    favour_fall_throughs(function);
    order_hot_blocks(function);
    function->edges.items = inferred;
    function->edges.capacity = function->edges.count;
}
