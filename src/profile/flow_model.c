#include "profile/flow_model.h"

#include "flow/spanning_tree.h"

enum { OUTSIDE = 0, HALF_BITS = 32 };

static uint32_t start_of(uint32_t block)
{
    return 2 * block + 1;
}

static uint32_t end_of(uint32_t block)
{
    return 2 * block + 2;
}

FlowModel flow_model(const ProfileFunction *function, Arena *arena)
{
    uint32_t block_count = function->blocks.count, count = 0;
    GraphEdge *arcs =
        arena_reserve(arena, 3 * (size_t)block_count + function->edges.count, sizeof *arcs);
    for (uint32_t i = 0; i < block_count; i++) {
        if (function->blocks.items[i].is_entry)
            arcs[count++] = (GraphEdge){OUTSIDE, start_of(i)};
        if (function->blocks.items[i].may_leave)
            arcs[count++] = (GraphEdge){end_of(i), OUTSIDE};
    }
    FlowModel model = {.first_block = count, .first_edge = count + block_count};
    for (uint32_t i = 0; i < block_count; i++)
        arcs[count++] = (GraphEdge){start_of(i), end_of(i)};
    VEC_EACH (edge, &function->edges)
        arcs[count++] = (GraphEdge){end_of(edge->from), start_of(edge->to)};
    model.graph = (Graph){start_of(block_count), count, arcs};
    return model;
}

static uint32_t counter_on(const ProfileFunction *function, const FlowModel *model, uint32_t arc)
{
    if (arc >= model->first_edge)
        return function->edges.items[arc - model->first_edge].counter;
    if (arc >= model->first_block)
        return function->blocks.items[arc - model->first_block].counter;
    return NO_INDEX;
}

/* Flows are sums of counters, which could wrap. The two halves of the counters are therefore solved
 * apart, and the high halves only if any is in use. NULL if the counters are too few. */
static int64_t *solve_flows(const ProfileFunction *function, const FlowModel *model,
                            const uint64_t *counters, Arena *scratch)
{
    uint32_t count = model->graph.edge_count;
    bool *in_tree = arena_reserve(scratch, count, sizeof *in_tree), is_large = false;
    int64_t *low = arena_reserve(scratch, count, sizeof *low);
    int64_t *high = arena_reserve(scratch, count, sizeof *high);
    for (uint32_t arc = 0; arc < count; arc++) {
        uint32_t counter = counter_on(function, model, arc);
        uint64_t value = counter == NO_INDEX ? 0 : counters[counter];
        in_tree[arc] = counter == NO_INDEX;
        low[arc] = (uint32_t)value;
        high[arc] = (int64_t)(value >> HALF_BITS);
        is_large |= high[arc] != 0;
    }
    if (!derive_tree_flows(model->graph, in_tree, low, scratch) ||
        (is_large && !derive_tree_flows(model->graph, in_tree, high, scratch)))
        return NULL;
    for (uint32_t arc = 0; is_large && arc < count; arc++) {
        __int128 flow = (__int128)high[arc] * (INT64_C(1) << HALF_BITS) + low[arc];
        low[arc] = (int64_t)MAX(MIN(flow, INT64_MAX), INT64_MIN);
    }
    return low;
}

bool derive_counts(ProfileFunction *function, const uint64_t *counters, bool *cut_off,
                   Arena *scratch)
{
    FlowModel model = flow_model(function, scratch);
    int64_t *flows = solve_flows(function, &model, counters, scratch);
    if (!flows)
        return false;

    /* Only an arc to the outside can run backwards: a call that returned twice. */
    for (uint32_t arc = 0; arc < model.graph.edge_count; arc++) {
        *cut_off |= flows[arc] < 0 && model.graph.edges[arc].to != OUTSIDE;
        flows[arc] = MAX(flows[arc], 0);
    }
    for (uint32_t i = 0; i < function->blocks.count; i++)
        function->blocks.items[i].count = (uint64_t)flows[model.first_block + i];
    for (uint32_t i = 0; i < function->edges.count; i++)
        function->edges.items[i].count = (uint64_t)flows[model.first_edge + i];
    function->calls = function->blocks.items[0].is_entry ? (uint64_t)flows[0] : 0;
    return true;
}
