/* neighbours.h - for each region, a list of those that it calls or jumps to, or of those that do so
 * to it. All lists are threaded through one array. */
#pragma once

#include "code/program.h"

typedef struct {
    uint32_t region, next;
    bool is_call;
} Neighbour;

typedef struct {
    uint32_t *first; /* by region number */
    VEC(Neighbour) items;
    Arena *arena;
} Neighbours;

static inline Neighbours no_neighbours(const Program *program, Arena *arena)
{
    return (Neighbours){arena_indexes(arena, program->regions.count), {0}, arena};
}

static inline void add_neighbour(Neighbours *lists, uint32_t of, uint32_t region, const Link *link)
{
    vec_push(lists->arena, &lists->items,
             (Neighbour){region, lists->first[of], link->kind == LINK_CALL});
    lists->first[of] = lists->items.count - 1;
}

/* NULL ends a list. Start from `first`, and go on by `next`. */
static inline const Neighbour *neighbour_at(const Neighbours *lists, uint32_t index)
{
    return index == NO_INDEX ? NULL : &lists->items.items[index];
}
