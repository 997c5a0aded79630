/* block_order.h - orders a function's blocks by the extended travelling-salesman score, which
 * rewards fall-throughs most and short jumps a little. */
#pragma once

#include "flow/graph.h"

typedef struct {
    Graph graph;
    const uint32_t *sizes; /* bytes in each node */
    const uint64_t *node_counts, *edge_counts;
} WeightedGraph;

/* Every node once, node 0 first. The score is never below that of the order 0, 1, 2 and so on. A
 * size of 0 counts as 1. */
uint32_t *order_blocks(WeightedGraph blocks, Arena *arena);
