/* infer_counts.c - each block is an arc from its start to its end, and one node stands for all that
 * lies outside the function. */
#include "passes/passes.h"

enum { OUTSIDE = 0 };

typedef struct {
    VEC(GraphEdge) arcs;
    VEC(Observation) observations;
    Arena *arena;
} Network;

static uint32_t start_of(BlockId id)
{
    return 2 * id + 1;
}

static uint32_t end_of(BlockId id)
{
    return 2 * id + 2;
}

static void add_arc(Network *network, uint32_t from, uint32_t to, Observation seen)
{
    vec_push(network->arena, &network->arcs, (GraphEdge){from, to});
    vec_push(network->arena, &network->observations, seen);
}

static void add_outside(Network *network, const Function *function, const Observation *blocks)
{
    add_arc(network, OUTSIDE, start_of(BLOCK_ENTRY), (Observation){0});
    for (BlockId id = 0; id < function->blocks.count; id++) {
        const Block *block = function_block(function, id);
        if (block->is_landing_pad)
            add_arc(network, OUTSIDE, start_of(id), (Observation){0, blocks[id].exposure});
        if (block->edge_count == 0)
            add_arc(network, end_of(id), OUTSIDE, (Observation){0});
    }
}

void infer_counts(Function *function, const Observation *blocks, const Observation *edges)
{
    Network network = {.arena = function->arena};
    Graph graph = function_graph(function);
    for (BlockId id = 0; id < graph.node_count; id++)
        add_arc(&network, start_of(id), end_of(id), blocks[id]);
    for (uint32_t i = 0; i < graph.edge_count; i++)
        add_arc(&network, end_of(graph.edges[i].from), start_of(graph.edges[i].to), edges[i]);
    add_outside(&network, function, blocks);

    const uint64_t *flows =
        infer_flows((Graph){start_of(graph.node_count), network.arcs.count, network.arcs.items},
                    network.observations.items, function->arena);
    VEC_EACH (block, &function->blocks)
        block->count = *flows++;
    VEC_EACH (edge, &function->edges)
        edge->count = *flows++;
}
