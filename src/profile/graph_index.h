/* graph_index.h - what a function's list of edges says of each block. */
#pragma once

#include "profile/profile.h"

/* Its edges, and one more for an entry. */
uint32_t *count_ways_in(const ProfileFunction *function, Arena *arena);

/* Block n's edges are those from element n up to element n + 1. */
uint32_t *find_first_edges(const ProfileFunction *function, Arena *arena);
