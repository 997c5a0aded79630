/* count_edges.c - says what a counter would cost in each place, and puts one wherever the plan then
 * wants it. */
#include <math.h>

#include "passes/counter_code.h"
#include "passes/passes.h"
#include "profile/plan.h"

/* In increments. A block of its own is a little dearer even where it needs no jump. */
static const float NEW_BLOCK_COST = 0.01F;

static float cost_at(Spot spot, uint64_t count, float extra)
{
    return (float)(count + 1) * ((spot.saves_flags ? SAVED_FLAGS_COST : 1) + extra);
}

static float edge_cost(const Liveness *liveness, const ProfileFunction *description,
                       uint32_t number)
{
    const ProfileEdge *described = &description->edges.items[number];
    const Function *function = liveness->function;
    const Edge *edge = &function->edges.items[number];
    uint8_t end = description->blocks.items[described->from].end;
    if (end == PROFILE_END_INDIRECT_JUMP)
        return INFINITY;
    bool needs_jump =
        end == PROFILE_END_DISPATCH ||
        (end == PROFILE_END_BRANCH &&
         number == function_block(function, described->from)->first_edge + EDGE_TAKEN);
    return cost_at(spot_on_edge(liveness, edge, FLAGS_THAT_INCREMENT_SETS), edge->count,
                   needs_jump ? ADDED_JUMP_COST : NEW_BLOCK_COST);
}

void count_edges(Function *function, ProfileFunction *description)
{
    Arena *arena = function->arena;
    Liveness liveness = liveness_compute(function, LIVENESS_SAFE);
    uint32_t block_count = description->blocks.count, edge_count = description->edges.count;
    Spot *spots = arena_reserve(arena, block_count, sizeof *spots);
    float *block_costs = arena_reserve(arena, block_count, sizeof *block_costs);
    float *edge_costs = arena_reserve(arena, edge_count, sizeof *edge_costs);
    for (BlockId id = 0; id < block_count; id++) {
        const Block *block = function_block(function, id);
        spots[id] = find_spot(&liveness, block, FLAGS_THAT_INCREMENT_SETS);
        block_costs[id] =
            block->end == END_DISPATCH
                ? INFINITY
                : cost_at(spots[id], block->count, block->instruction_count ? 0 : ADDED_JUMP_COST);
    }
    for (uint32_t i = 0; i < edge_count; i++)
        edge_costs[i] = edge_cost(&liveness, description, i);
    plan_place_counters(description, block_costs, edge_costs, arena);

    for (BlockId id = 0; id < block_count; id++)
        if (description->blocks.items[id].counter != NO_INDEX)
            add_counter(function, id, spots[id], description->blocks.items[id].counter);
    for (uint32_t i = 0; i < edge_count; i++)
        if (description->edges.items[i].counter != NO_INDEX) {
            Spot spot =
                spot_on_edge(&liveness, &function->edges.items[i], FLAGS_THAT_INCREMENT_SETS);
            add_counter(function, function_split_edge(function, i), spot,
                        description->edges.items[i].counter);
        }
}
