/* apply_matches.c - counts from an earlier build. What was matched is taken as seen. The rest is
 * guessed from what flows into it and from the graph's shape, and gives way to the former. */
#include "base/map.h"
#include "passes/passes.h"

/* Against 1 for a count that was carried over. */
static const double WEIGHT_OF_GUESS = 0.05;

/* A branch between known code and new code is mostly a new check, or a new special case. */
static const double ODDS_OF_KNOWN_CODE = 8;

typedef struct {
    Function *function;
    const ProfileFunction *old;
    const uint32_t *old_ids; /* for each block */
    IndexMap old_edges;
    Observation *blocks, *edges;
    double *arrivals; /* for each block, along the edges that have been looked at */
} Carrier;

static uint64_t edge_key(uint32_t from, uint32_t to)
{
    return (uint64_t)from << 32 | to;
}

static Observation guess(double count)
{
    return (Observation){WEIGHT_OF_GUESS * count, WEIGHT_OF_GUESS};
}

static double odds(const Carrier *carrier, const Edge *edge)
{
    return ((double)edge->count + 1) *
           (carrier->old_ids[edge->to] == NO_INDEX ? 1 : ODDS_OF_KNOWN_CODE);
}

static void observe_edges(Carrier *carrier, BlockId id, double count)
{
    Function *function = carrier->function;
    const Block *block = function_block(function, id);
    double unclaimed = count, estimates = 0;
    EACH_SUCCESSOR (edge, function, block) {
        uint32_t old = map_get(&carrier->old_edges,
                               edge_key(carrier->old_ids[id], carrier->old_ids[edge->to]));
        Observation *seen = &carrier->edges[edge - function->edges.items];
        if (old != NO_INDEX)
            *seen = (Observation){(double)carrier->old->edges.items[old].count, 1};
        unclaimed -= seen->events;
        estimates += seen->exposure > 0 ? 0 : odds(carrier, edge);
    }
    EACH_SUCCESSOR (edge, function, block) {
        Observation *seen = &carrier->edges[edge - function->edges.items];
        if (seen->exposure == 0)
            *seen = guess(MAX(unclaimed, 0) * odds(carrier, edge) / estimates);
        carrier->arrivals[edge->to] += seen->events / seen->exposure;
    }
}

void apply_matches(Function *function, const ProfileFunction *old, const uint32_t *old_ids)
{
    Arena *arena = function->arena;
    Carrier carrier = {function,
                       old,
                       old_ids,
                       {0},
                       arena_array(arena, Observation, function->blocks.count),
                       arena_array(arena, Observation, function->edges.count),
                       arena_array(arena, double, function->blocks.count)};
    for (uint32_t i = 0; i < old->edges.count; i++)
        map_put(arena, &carrier.old_edges,
                edge_key(old->edges.items[i].from, old->edges.items[i].to), i);
    estimate_counts(function);
    for (BlockId id = 0; id < function->blocks.count; id++) {
        Observation *seen = &carrier.blocks[id];
        *seen = old_ids[id] == NO_INDEX
                    ? guess(carrier.arrivals[id])
                    : (Observation){(double)old->blocks.items[old_ids[id]].count, 1};
        observe_edges(&carrier, id, seen->events / seen->exposure);
    }
    infer_counts(function, carrier.blocks, carrier.edges);
}

void scale_to_calls(Function *function, uint64_t calls)
{
    double scale = (double)calls / (double)MAX(function_block(function, BLOCK_ENTRY)->count, 1);
    Observation *blocks = arena_array(function->arena, Observation, function->blocks.count);
    Observation *edges = arena_array(function->arena, Observation, function->edges.count);
    blocks[BLOCK_ENTRY] = (Observation){(double)calls, 1};
    for (uint32_t i = 0; i < function->edges.count; i++)
        edges[i] = guess(scale * (double)function->edges.items[i].count);
    infer_counts(function, blocks, edges);
}
