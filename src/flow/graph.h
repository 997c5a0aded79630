/* graph.h - the directed graph that every algorithm in this folder takes. Nodes are the numbers
 * below `node_count`, and node 0 is the entry. Parallel edges, self-loops and nodes that the entry
 * does not reach are allowed. Results live in the arena that the call names, and depend only on
 * the input. */
#pragma once

#include "base/arena.h"

typedef struct {
    uint32_t from, to;
} GraphEdge;

typedef struct {
    uint32_t node_count, edge_count;
    const GraphEdge *edges;
} Graph;
