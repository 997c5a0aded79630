#include "profile/direct_model.h"

#include "profile/counts.h"
#include "profile/graph_index.h"

typedef struct {
    ProfileFunction *function;
    bool is_cover;
    const uint64_t *counters;
    uint32_t *sole_edges; /* for each block, the edge that takes its count, or NO_INDEX */
    uint32_t *waiting;    /* for each block, how many of its edges have no count yet */
} Derivation;

static uint64_t counter_value(const Derivation *derivation, uint32_t counter)
{
    if (counter == NO_INDEX)
        return 0;
    return derivation->is_cover ? ((const uint8_t *)derivation->counters)[counter] != 0
                                : derivation->counters[counter];
}

static void set_edge(const Derivation *derivation, ProfileEdge *edge, uint64_t count)
{
    ProfileBlock *source = &derivation->function->blocks.items[edge->from];
    edge->count = count;
    source->count = derivation->is_cover ? source->count | count : count_sum(source->count, count);
}

/* Hands a finished block's count back, for as long as that finishes another. */
static void pass_back(const Derivation *derivation, uint32_t id)
{
    ProfileFunction *function = derivation->function;
    while (derivation->waiting[id] == 0 && derivation->sole_edges[id] != NO_INDEX) {
        ProfileEdge *edge = &function->edges.items[derivation->sole_edges[id]];
        derivation->sole_edges[id] = NO_INDEX;
        set_edge(derivation, edge, function->blocks.items[id].count);
        id = edge->from;
        derivation->waiting[id]--;
    }
}

static uint64_t arrivals_from_outside(const Derivation *derivation)
{
    const ProfileFunction *function = derivation->function;
    uint64_t count = function->blocks.items[0].count;
    VEC_EACH (edge, &function->edges)
        if (edge->to == 0 && !derivation->is_cover)
            count -= MIN(count, edge->count);
    return count;
}

bool derive_directly(ProfileFunction *function, ProfileMode mode, const uint64_t *counters,
                     Arena *scratch)
{
    uint32_t block_count = function->blocks.count;
    const uint32_t *ways_in = count_ways_in(function, scratch);
    Derivation derivation = {function, mode == PROFILE_COVER, counters,
                             arena_indexes(scratch, block_count),
                             arena_array(scratch, uint32_t, block_count)};
    VEC_EACH (block, &function->blocks)
        block->count = counter_value(&derivation, block->counter);
    VEC_EACH (edge, &function->edges) {
        set_edge(&derivation, edge, counter_value(&derivation, edge->counter));
        if (edge->counter != NO_INDEX)
            continue;
        if (ways_in[edge->to] > 1)
            return false;
        derivation.sole_edges[edge->to] = (uint32_t)(edge - function->edges.items);
        derivation.waiting[edge->from]++;
    }
    for (uint32_t id = 0; id < block_count; id++)
        pass_back(&derivation, id);
    VEC_EACH (edge, &function->edges)
        function->blocks.items[edge->to].count |= derivation.is_cover ? edge->count : 0;
    function->calls = arrivals_from_outside(&derivation);
    return true;
}
