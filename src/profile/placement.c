/* placement.c - decides which blocks and edges get counters. */
#include <math.h>

#include "flow/spanning_tree.h"
#include "profile/flow_model.h"
#include "profile/format.h"
#include "profile/graph_index.h"
#include "profile/plan.h"

/* Arcs to and from the outside have no code to count in. They come first and form no cycle, so
 * the tree takes them all. */
static float *arc_costs(const FlowModel *model, const float *block_costs, const float *edge_costs,
                        Arena *arena)
{
    float *costs = arena_reserve(arena, model->graph.edge_count, sizeof *costs);
    for (uint32_t arc = 0; arc < model->graph.edge_count; arc++)
        costs[arc] = arc >= model->first_edge    ? edge_costs[arc - model->first_edge]
                     : arc >= model->first_block ? block_costs[arc - model->first_block]
                                                 : INFINITY;
    return costs;
}

static bool records_targets(const ProfileBlock *block)
{
    return block->end == PROFILE_END_INDIRECT_CALL || block->end == PROFILE_END_INDIRECT_TAIL;
}

/* The slots follow the `count` counters. */
static void place_target_slots(ProfileFunction *function, uint32_t count)
{
    VEC_EACH (block, &function->blocks) {
        block->target_slot = records_targets(block) ? count : NO_INDEX;
        count += records_targets(block) ? TARGET_SLOT_WORDS : 0;
    }
    function->counter_count = count;
}

void plan_place_counters(ProfileFunction *function, const float *block_costs,
                         const float *edge_costs, Arena *scratch)
{
    FlowModel model = flow_model(function, scratch);
    const float *costs = arc_costs(&model, block_costs, edge_costs, scratch);
    const bool *in_tree = maximum_spanning_tree(model.graph, costs, scratch);

    uint32_t count = 0, arc = model.first_block;
    VEC_EACH (block, &function->blocks)
        block->counter = in_tree[arc++] ? NO_INDEX : count++;
    VEC_EACH (edge, &function->edges)
        edge->counter = in_tree[arc++] ? NO_INDEX : count++;
    place_target_slots(function, count);
}

void plan_place_directly(ProfileFunction *function, ProfileMode mode, Arena *scratch)
{
    const uint32_t *ways_in = count_ways_in(function, scratch);
    const uint32_t *first_edges = find_first_edges(function, scratch);
    uint32_t count = 0;
    for (uint32_t id = 0; id < function->blocks.count; id++) {
        ProfileBlock *block = &function->blocks.items[id];
        bool is_last =
            first_edges[id] == first_edges[id + 1] || (mode == PROFILE_COVER && block->may_leave);
        bool is_implied = mode == PROFILE_COVER && ways_in[id] > 1 && !block->is_entry;
        block->counter =
            is_last && !is_implied && block->end != PROFILE_END_DISPATCH ? count++ : NO_INDEX;
    }
    VEC_EACH (edge, &function->edges)
        edge->counter = ways_in[edge->to] > 1 ? count++ : NO_INDEX;
    if (mode == PROFILE_COVER)
        function->counter_count = (count + PROBES_PER_COUNTER - 1) / PROBES_PER_COUNTER;
    else
        place_target_slots(function, count);
}
