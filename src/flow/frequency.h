/* frequency.h - how often each node and edge is likely to run, from the graph's shape alone. */
#pragma once

#include "flow/graph.h"

typedef struct {
    double *nodes, *edges; /* runs for each run of the entry; finite and never negative */
} Frequencies;

/* Loops are taken to repeat 8 times, and paths that can only end in a node marked `unlikely` to be
 * rare. What the entry does not reach gets 0. Every result is finite as a float too. */
Frequencies estimate_frequencies(Graph graph, const bool *unlikely, Arena *arena);
