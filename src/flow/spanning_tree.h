/* spanning_tree.h - count few edges and derive the rest. Where as much flows into every node as
 * out of it, the flow on the edges off a spanning tree determines the flow on the tree. */
#pragma once

#include "flow/graph.h"

/* Marks a spanning forest of the greatest total weight, ignoring direction. Weights are not
 * negative and may be INFINITY; among equal weights the earlier edge wins. */
bool *maximum_spanning_tree(Graph graph, const float *weights, Arena *arena);

/* Fills in `flows` on the tree's edges from the others. Flows may be negative, and wrap rather
 * than overflow. False if `in_tree` holds a cycle. */
bool derive_tree_flows(Graph graph, const bool *in_tree, int64_t *flows, Arena *scratch);
