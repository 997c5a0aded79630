/* dominators.h - which nodes lie on every way from the entry to another. Exact where every loop has
 * one way in; elsewhere, ways that use a back edge are overlooked. */
#pragma once

#include "flow/loops.h"

/* A node dominates those whose `first` lies from its own `first` up to its `end`, which is
 * excluded. A node that the entry does not reach dominates only itself. */
typedef struct {
    uint32_t first, end;
    uint32_t nearest; /* of the others that dominate it; itself if there is none */
} Dominance;

Dominance *find_dominators(Graph graph, const Loops *loops, Arena *arena);
