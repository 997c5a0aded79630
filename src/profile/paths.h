/* paths.h - numbers a function's acyclic paths, after Ball and Larus. A path starts at an entry or
 * where another ended, and runs up to a block or an edge that has `ends_paths`. Its number is its
 * first block's start plus the offsets of its edges. */
#pragma once

#include "profile/profile.h"

typedef struct {
    uint32_t count;
    uint32_t *first_edges; /* as from find_first_edges */
    IndexVec order;        /* all blocks; each comes after those that its paths go on to */
    uint64_t *onward;      /* for each block, how many ways a path can go on from its start */
    uint32_t *starts;      /* for each block; NO_INDEX if no path starts there */
    uint32_t *offsets;     /* for each edge */
} PathNumbering;

/* The caller has set `ends_paths` on the blocks that must have it. This ends paths at edges too, so
 * that they are acyclic and few, and adds their counters to the function's. */
PathNumbering paths_place(ProfileFunction *function, Arena *arena);

/* A power of two, so that a mask keeps any number in bounds. */
uint32_t paths_counter_count(const PathNumbering *numbering);

/* Whether a path that reaches the edge's source can go on to its target. */
static inline bool edge_continues_paths(const ProfileFunction *function, const ProfileEdge *edge)
{
    return !edge->ends_paths && !function->blocks.items[edge->from].ends_paths;
}

/* Lists the paths that ran, from the function's own `counters`. False if its plan is not valid. */
bool paths_collect(ProfileFunction *function, const uint64_t *counters, Arena *arena,
                   Arena *scratch);

/* Leaves one of each path, the most frequent first. */
void paths_sort(ProfileFunction *function);

/* Adds the paths of a function with the same graph, and copies those that are new. */
void paths_add(ProfileFunction *sum, const ProfileFunction *other, Arena *arena);
