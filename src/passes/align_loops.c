#include "passes/passes.h"

/* Code that falls into a loop runs through its padding, so the loop must turn a few times. */
enum { LOOP_ALIGNMENT = 32, MIN_TURNS = 4 };

void align_loops(Function *function, uint64_t min_count)
{
    uint32_t *position = arena_indexes(function->arena, function->blocks.count);
    uint64_t *turns = arena_array(function->arena, uint64_t, function->blocks.count);
    for (uint32_t i = 0; i < function->cold_start; i++) {
        position[function->order.items[i]] = i;
        EACH_SUCCESSOR (edge, function, function_block(function, function->order.items[i]))
            if (position[edge->to] <= i)
                turns[edge->to] += edge->count;
    }
    for (uint32_t i = 0; i < function->cold_start; i++) {
        BlockId id = function->order.items[i];
        Block *block = function_block(function, id);
        uint64_t entries = block->count - MIN(block->count, turns[id]);
        if (turns[id] > min_count && turns[id] / MIN_TURNS >= entries)
            block->alignment = LOOP_ALIGNMENT;
    }
}
