/* count_edges.c - says what a counter would cost in each place, and puts one wherever the plan then
 * wants it. */
#include <math.h>

#include "code/edit.h"
#include "code/liveness.h"
#include "passes/passes.h"
#include "profile/plan.h"

/* In increments. A block of its own is a little dearer even where it needs no jump. */
static const float SAVED_FLAGS_COST = 6, JUMP_COST = 1.5F, NEW_BLOCK_COST = 0.01F;

typedef struct {
    uint32_t position;
    bool saves_flags;
} Spot;

/* The earliest place in the block where an increment harms no flag. Being early, it also counts a
 * run that is cut off inside the block. */
static Spot find_spot(const Liveness *liveness, const Block *block)
{
    uint32_t count = block->instruction_count;
    uint32_t first = count && block->instructions[0].shape->operation == OP_END_BRANCH;
    RegisterSet live = live_at_end(liveness, block);
    Spot spot = {first, true};
    if (!(live & FLAGS_THAT_INCREMENT_SETS) &&
        (!count || block_last(block)->shape->flow == FLOW_NEXT))
        spot = (Spot){count, false};
    for (uint32_t i = count; i-- > first;) {
        live = live_before(liveness, &block->instructions[i], live);
        if (!(live & FLAGS_THAT_INCREMENT_SETS))
            spot = (Spot){i, false};
    }
    return spot;
}

static Spot spot_on_edge(const Liveness *liveness, const Edge *edge)
{
    return (Spot){0, liveness->at_start[edge->to] & FLAGS_THAT_INCREMENT_SETS};
}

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
    return cost_at(spot_on_edge(liveness, edge), edge->count,
                   needs_jump ? JUMP_COST : NEW_BLOCK_COST);
}

static void add_counter(Function *function, BlockId id, Spot spot, uint32_t counter)
{
    Block *block = function_block(function, id);
    MemoryOperand memory = memory_at(NO_REGISTER, 0);
    memory.segment = SEGMENT_GS;
    Snippet snippet = snippet_at(
        function, spot.position && spot.position == block->instruction_count
                      ? function_block(function, block_edge(function, block, 0)->to)->frame
                      : block_frame_at(block, spot.position));
    if (spot.saves_flags) {
        snippet_skip_red_zone(&snippet);
        snippet_save_flags(&snippet);
    }
    snippet_add_reference(&snippet, encode_memory(MEMORY_INCREMENT, NO_REGISTER, memory),
                          REFERENCE_COUNTER, counter);
    if (spot.saves_flags) {
        snippet_restore_flags(&snippet);
        snippet_restore_red_zone(&snippet);
    }
    block_splice(block, spot.position, 0, &snippet);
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
        spots[id] = find_spot(&liveness, block);
        block_costs[id] =
            block->end == END_DISPATCH
                ? INFINITY
                : cost_at(spots[id], block->count, block->instruction_count ? 0 : JUMP_COST);
    }
    for (uint32_t i = 0; i < edge_count; i++)
        edge_costs[i] = edge_cost(&liveness, description, i);
    plan_place_counters(description, block_costs, edge_costs, arena);

    for (BlockId id = 0; id < block_count; id++)
        if (description->blocks.items[id].counter != NO_INDEX)
            add_counter(function, id, spots[id], description->blocks.items[id].counter);
    for (uint32_t i = 0; i < edge_count; i++)
        if (description->edges.items[i].counter != NO_INDEX) {
            Spot spot = spot_on_edge(&liveness, &function->edges.items[i]);
            add_counter(function, function_split_edge(function, i), spot,
                        description->edges.items[i].counter);
        }
}
