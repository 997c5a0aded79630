/* graph_index.h - what a function's list of edges says of each block. */
#pragma once

#include "profile/profile.h"

/* Its edges, and one more for an entry. */
uint32_t *count_ways_in(const ProfileFunction *function, Arena *arena);

/* Block n's edges are those from element n up to element n + 1. */
uint32_t *find_first_edges(const ProfileFunction *function, Arena *arena);

/* Whether it stands for a direct jump, or for the taken way of a branch. */
static inline bool edge_is_taken(const ProfileFunction *function, const ProfileEdge *edge)
{
    uint8_t end = function->blocks.items[edge->from].end;
    bool is_first = edge == function->edges.items || edge[-1].from != edge->from;
    return end == PROFILE_END_JUMP || (end == PROFILE_END_BRANCH && is_first);
}
