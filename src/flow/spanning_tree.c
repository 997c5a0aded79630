#include "flow/spanning_tree.h"

#include <string.h>

#include "flow/disjoint_sets.h"

enum { FEW_EDGES = 48, DIGIT_BITS = 8, DIGITS = 1 << DIGIT_BITS };

typedef struct {
    uint32_t key, edge;
} RankedEdge;

/* Floats that are not negative order as their bits do. Dropping the sign makes -0 equal 0. */
static uint32_t heaviest_first_key(float weight)
{
    uint32_t bits;
    memcpy(&bits, &weight, sizeof bits);
    return ~(bits << 1);
}

static void insertion_sort(RankedEdge *edges, uint32_t count)
{
    for (uint32_t i = 1; i < count; i++) {
        RankedEdge moved = edges[i];
        uint32_t place = i;
        for (; place > 0 && edges[place - 1].key > moved.key; place--)
            edges[place] = edges[place - 1];
        edges[place] = moved;
    }
}

static void sort_by_digit(const RankedEdge *edges, RankedEdge *sorted, uint32_t count, int shift)
{
    uint32_t places[DIGITS] = {0};
    for (uint32_t i = 0; i < count; i++)
        places[(edges[i].key >> shift) % DIGITS]++;
    for (uint32_t digit = 0, start = 0; digit < DIGITS; digit++) {
        uint32_t size = places[digit];
        places[digit] = start;
        start += size;
    }
    for (uint32_t i = 0; i < count; i++)
        sorted[places[(edges[i].key >> shift) % DIGITS]++] = edges[i];
}

/* Both sorts are stable, which is what lets the earlier edge win. */
static RankedEdge *rank_edges(const float *weights, uint32_t count, Arena *arena)
{
    RankedEdge *edges = arena_reserve(arena, count, sizeof *edges);
    for (uint32_t i = 0; i < count; i++)
        edges[i] = (RankedEdge){heaviest_first_key(weights[i]), i};
    if (count <= FEW_EDGES) {
        insertion_sort(edges, count);
        return edges;
    }
    RankedEdge *spare = arena_reserve(arena, count, sizeof *spare);
    for (int shift = 0; shift < 32; shift += 2 * DIGIT_BITS) {
        sort_by_digit(edges, spare, count, shift);
        sort_by_digit(spare, edges, count, shift + DIGIT_BITS);
    }
    return edges;
}

bool *maximum_spanning_tree(Graph graph, const float *weights, Arena *arena)
{
    bool *in_tree = arena_reserve(arena, graph.edge_count, sizeof *in_tree);
    const RankedEdge *ranked = rank_edges(weights, graph.edge_count, arena);
    uint32_t *components = singleton_sets(arena, graph.node_count);
    for (uint32_t i = 0; i < graph.edge_count; i++) {
        GraphEdge edge = graph.edges[ranked[i].edge];
        uint32_t from = set_root(components, edge.from), to = set_root(components, edge.to);
        in_tree[ranked[i].edge] = from != to;
        components[MAX(from, to)] = MIN(from, to);
    }
    return in_tree;
}

typedef struct {
    uint64_t surplus; /* known flow in, less known flow out */
    uint32_t unknown_count;
    uint32_t unknown_edges; /* their indexes xor-ed together, which names the last one left */
} Balance;

static void add_flow(Balance *balances, GraphEdge edge, uint64_t flow)
{
    balances[edge.from].surplus -= flow;
    balances[edge.to].surplus += flow;
}

static void count_unknown(Balance *balances, GraphEdge edge, uint32_t index, int change)
{
    balances[edge.from].unknown_count += change;
    balances[edge.from].unknown_edges ^= index;
    balances[edge.to].unknown_count += change;
    balances[edge.to].unknown_edges ^= index;
}

/* Solves the one unknown edge at `leaf`, and returns the node at its other end. */
static uint32_t solve_leaf(Graph graph, Balance *balances, uint32_t leaf, int64_t *flows)
{
    uint32_t index = balances[leaf].unknown_edges;
    GraphEdge edge = graph.edges[index];
    uint64_t flow = edge.from == leaf ? balances[leaf].surplus : -balances[leaf].surplus;
    flows[index] = (int64_t)flow;
    add_flow(balances, edge, flow);
    count_unknown(balances, edge, index, -1);
    return edge.from == leaf ? edge.to : edge.from;
}

bool derive_tree_flows(Graph graph, const bool *in_tree, int64_t *flows, Arena *scratch)
{
    Balance *balances = arena_array(scratch, Balance, graph.node_count);
    uint32_t unsolved = 0;
    for (uint32_t i = 0; i < graph.edge_count; i++) {
        if (in_tree[i])
            count_unknown(balances, graph.edges[i], i, 1);
        else
            add_flow(balances, graph.edges[i], (uint64_t)flows[i]);
        unsolved += in_tree[i];
    }
    for (uint32_t node = 0; node < graph.node_count; node++)
        for (uint32_t leaf = node; balances[leaf].unknown_count == 1; unsolved--)
            leaf = solve_leaf(graph, balances, leaf, flows);
    return unsolved == 0;
}
