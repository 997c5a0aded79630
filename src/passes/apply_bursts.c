/* apply_bursts.c - a spell begins and ends in the middle of functions, so their counts are a little
 * too low here and there. */
#include "passes/passes.h"

void even_out_counts(Function *function)
{
    Observation *blocks = arena_array(function->arena, Observation, function->blocks.count);
    Observation *edges = arena_array(function->arena, Observation, function->edges.count);
    for (BlockId id = 0; id < function->blocks.count; id++)
        blocks[id] = (Observation){(double)function_block(function, id)->count, 1};
    for (uint32_t i = 0; i < function->edges.count; i++)
        edges[i] = (Observation){(double)function->edges.items[i].count, 1};
    infer_counts(function, blocks, edges);
}

void apply_bursts(Function *function, const ProfileFunction *profile)
{
    apply_profile(function, profile);
    even_out_counts(function);
}
