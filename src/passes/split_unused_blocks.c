/* split_unused_blocks.c - moves the blocks that never ran out of line, and keeps the order. */
#include "passes/passes.h"

static bool stays_in_line(const Function *function, uint32_t position)
{
    BlockId id = function->order.items[position];
    return id == BLOCK_ENTRY ||
           (position < function->cold_start && function_block(function, id)->count);
}

void split_unused_blocks(Function *function)
{
    IndexVec order = {0};
    for (uint32_t i = 0; i < function->order.count; i++)
        if (stays_in_line(function, i))
            vec_push(function->arena, &order, function->order.items[i]);
    uint32_t cold_start = order.count;
    for (uint32_t i = 0; i < function->order.count; i++)
        if (!stays_in_line(function, i))
            vec_push(function->arena, &order, function->order.items[i]);
    function->order = order;
    function->cold_start = cold_start;
}
