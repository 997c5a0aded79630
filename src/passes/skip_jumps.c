/* skip_jumps.c - sends edges past blocks that hold nothing but no-ops and a jump. */
#include "passes/passes.h"

/* Ends the walk through a loop of such blocks. */
enum { MAX_SKIPPED = 8 };

static bool is_empty(const Function *function, BlockId id)
{
    const Block *block = function_block(function, id);
    return (block->end == END_FALL || block->end == END_JUMP) &&
           block_copied_size(function, block) == 0;
}

static void skip_from(Function *function, Edge *edge, const bool *empty)
{
    for (int skipped = 0; skipped < MAX_SKIPPED && empty[edge->to]; skipped++) {
        Block *block = function_block(function, edge->to);
        Edge *onward = block_edge(function, block, 0);
        block->count -= MIN(block->count, edge->count);
        onward->count -= MIN(onward->count, edge->count);
        edge->to = onward->to;
    }
}

void skip_jumps(Function *function)
{
    uint32_t count = function->blocks.count;
    bool *empty = arena_array(function->arena, bool, count);
    bool *is_target = arena_array(function->arena, bool, count);
    for (BlockId id = 0; id < count; id++)
        empty[id] = is_empty(function, id);
    VEC_EACH (edge, &function->edges) {
        skip_from(function, edge, empty);
        is_target[edge->to] = true;
    }

    uint32_t kept = 0, cold_start = function->cold_start;
    for (uint32_t i = 0; i < function->order.count; i++) {
        BlockId id = function->order.items[i];
        const Block *block = function_block(function, id);
        if (!empty[id] || is_target[id] || id == BLOCK_ENTRY || block->is_landing_pad ||
            block->is_transfer_point)
            function->order.items[kept++] = id;
        else if (i < cold_start)
            function->cold_start--;
    }
    function->order.count = kept;
}
