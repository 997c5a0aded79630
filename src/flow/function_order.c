/* A cache-directed sort. Merging two chains gains in two ways: the calls between them get shorter,
 * and a model of the instruction TLB may miss less often. */
#include "flow/function_order.h"

#include <math.h>

#include "flow/merging.h"

static const double CACHE_ENTRY_BYTES = 2048;
static const double MISS_WEIGHT = 0.25; /* against the nearness of calls */
static const double SHORTEST_DISTANCE = 0.1;

enum {
    CACHE_ENTRIES = 16, /* a power of two */
    LONGEST_CHAIN = 128,
};

typedef struct {
    Chains chains;
    double total_count;
    double distant_nearness; /* of a call across all the code */
} Layout;

/* The distance to the power of -1/4. Unlike pow, sqrt rounds alike in every C library. */
static double nearness(double distance)
{
    return 1 / sqrt(sqrt(MAX(distance, SHORTEST_DISTANCE)));
}

/* Code misses if none of the latest CACHE_ENTRIES accesses went to its part of the memory. */
static double expected_misses(const Layout *layout, double count, uint64_t size)
{
    double share = count / (double)size * CACHE_ENTRY_BYTES / MAX(layout->total_count, 1);
    double chance = MAX(1 - share, 0);
    for (int accesses = 1; accesses < CACHE_ENTRIES; accesses *= 2)
        chance *= chance;
    return count * chance;
}

static double misses_saved(const Layout *layout, const Chain *a, const Chain *b)
{
    return expected_misses(layout, a->count, a->size) + expected_misses(layout, b->count, b->size) -
           expected_misses(layout, a->count + b->count, a->size + b->size);
}

static Merge concatenate(const Layout *layout, uint32_t first, uint32_t second, JumpList between)
{
    Merge merge = concatenation(&layout->chains, first, second);
    Placement placement = place_merge(&layout->chains, merge);
    const Jump *calls = layout->chains.jumps;
    for (uint32_t i = between.first; i != NO_INDEX; i = calls[i].next) {
        double distance = fabs((double)placed_distance(&placement, &calls[i]));
        merge.gain += calls[i].count * (nearness(distance) - layout->distant_nearness);
    }
    return merge;
}

static Merge best_merge(void *context, uint32_t first, uint32_t second, JumpList between)
{
    const Layout *layout = context;
    const Chain *a = &layout->chains.chains[first], *b = &layout->chains.chains[second];
    Merge forward = concatenate(layout, first, second, between);
    Merge backward = concatenate(layout, second, first, between);
    Merge best = backward.gain > forward.gain ? backward : forward;
    /* Gain per byte, so that small functions get the places next to their callers. */
    best.gain =
        (best.gain + MISS_WEIGHT * misses_saved(layout, a, b)) / (double)MIN(a->size, b->size);
    return best;
}

uint32_t *order_functions(WeightedGraph calls, const uint32_t *call_offsets, Arena *arena)
{
    Arena scratch = {0};
    Layout layout = {.chains = make_chains(calls, call_offsets, &scratch)};
    double total_size = 0;
    for (uint32_t i = 0; i < calls.graph.node_count; i++) {
        layout.total_count += (double)calls.node_counts[i];
        total_size += (double)layout.chains.chains[i].size;
    }
    layout.distant_nearness = nearness(total_size);
    merge_greedily(&layout.chains, (MergePolicy){best_merge, &layout, LONGEST_CHAIN}, &scratch);
    uint32_t *order = order_by_density(&layout.chains, NO_INDEX, arena, &scratch);
    arena_free(&scratch);
    return order;
}
