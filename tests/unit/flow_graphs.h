/* flow_graphs.h - seeded random graphs and walks, for the tests of src/flow and src/base. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>

#include "base/vec.h"
#include "flow/block_order.h"

#include <cmocka.h>

/* A graph from pairs of nodes: GRAPH(3, {0, 1}, {1, 2}). */
#define GRAPH(nodes, ...)                                                                          \
    ((Graph){nodes, COUNT(((GraphEdge[]){__VA_ARGS__})), (GraphEdge[]){__VA_ARGS__}})

/* A test whose state is an empty Arena. */
#define ARENA_TEST(test) cmocka_unit_test_setup_teardown(test, open_arena, close_arena)

static inline int open_arena(void **state)
{
    static Arena arena;
    *state = &arena;
    return 0;
}

static inline int close_arena(void **state)
{
    arena_free(*state);
    return 0;
}

static inline uint32_t random_below(uint64_t *seed, uint32_t limit)
{
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)((*seed >> 32) * limit >> 32);
}

/* Any edges at all: parallel ones, self-loops, and nodes without any. */
static inline Graph random_graph(uint64_t *seed, uint32_t node_count, uint32_t edge_count,
                                 Arena *arena)
{
    GraphEdge *edges = arena_array(arena, GraphEdge, edge_count);
    for (uint32_t i = 0; i < edge_count; i++) {
        edges[i].from = random_below(seed, node_count);
        edges[i].to = random_below(seed, node_count);
    }
    return (Graph){node_count, edge_count, edges};
}

/* Two edges out of each node: number 2n to the next node, or from the last back to the entry, and
 * number 2n + 1 to anywhere. */
static inline Graph random_branches(uint64_t *seed, uint32_t node_count, Arena *arena)
{
    GraphEdge *edges = arena_array(arena, GraphEdge, 2 * node_count);
    for (uint32_t node = 0; node < node_count; node++) {
        edges[2 * node] = (GraphEdge){node, (node + 1) % node_count};
        edges[2 * node + 1] = (GraphEdge){node, random_below(seed, node_count)};
    }
    return (Graph){node_count, 2 * node_count, edges};
}

/* Edge counts of a walk over random_branches that ends where it began, at the entry. */
static inline uint64_t *random_walk(uint64_t *seed, Graph graph, uint32_t steps, Arena *arena)
{
    uint64_t *counts = arena_array(arena, uint64_t, graph.edge_count);
    uint32_t *percent_taken = arena_array(arena, uint32_t, graph.node_count);
    for (uint32_t node = 0; node < graph.node_count; node++)
        percent_taken[node] = random_below(seed, 100);
    for (uint32_t node = 0, step = 0; step < steps || node != 0; step++) {
        uint32_t edge = 2 * node + (step < steps && random_below(seed, 100) < percent_taken[node]);
        counts[edge]++;
        node = graph.edges[edge].to;
    }
    return counts;
}

/* Gives every node `size` bytes, and the count of the edges into it. */
static inline WeightedGraph weigh(Graph graph, const uint64_t *edge_counts, uint32_t size,
                                  Arena *arena)
{
    uint32_t *sizes = arena_array(arena, uint32_t, graph.node_count);
    uint64_t *node_counts = arena_array(arena, uint64_t, graph.node_count);
    for (uint32_t node = 0; node < graph.node_count; node++)
        sizes[node] = size;
    for (uint32_t i = 0; i < graph.edge_count; i++)
        node_counts[graph.edges[i].to] += edge_counts[i];
    return (WeightedGraph){graph, sizes, node_counts, edge_counts};
}

static inline uint32_t *random_numbers(uint64_t *seed, uint32_t count, uint32_t limit, Arena *arena)
{
    uint32_t *numbers = arena_array(arena, uint32_t, count);
    for (uint32_t i = 0; i < count; i++)
        numbers[i] = random_below(seed, limit);
    return numbers;
}

/* Any graph with any counts, from zero to the largest, and sizes that are often zero. */
static inline WeightedGraph random_weighted_graph(uint64_t *seed, Arena *arena)
{
    uint32_t node_count = 1 + random_below(seed, 60);
    Graph graph = random_graph(seed, node_count, random_below(seed, 3 * node_count), arena);
    uint64_t *counts = arena_array(arena, uint64_t, graph.edge_count);
    for (uint32_t i = 0; i < graph.edge_count; i++)
        counts[i] = random_below(seed, 50) ? random_below(seed, 8) : UINT64_MAX;
    WeightedGraph weighted = weigh(graph, counts, 0, arena);
    weighted.sizes = random_numbers(seed, node_count, 1U << random_below(seed, 32), arena);
    return weighted;
}

/* The place of each node in `order`. Fails unless every node has exactly one. */
static inline uint32_t *places_in(const uint32_t *order, uint32_t count, Arena *arena)
{
    uint32_t *places = arena_indexes(arena, count);
    for (uint32_t i = 0; i < count; i++) {
        assert_true(order[i] < count && places[order[i]] == NO_INDEX);
        places[order[i]] = i;
    }
    return places;
}
