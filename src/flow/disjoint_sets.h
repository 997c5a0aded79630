/* disjoint_sets.h - union-find. A set is named by its root, the member that is its own parent;
 * two sets are joined by making one root the parent of the other. */
#pragma once

#include "base/arena.h"

/* The parents of `count` sets of one member each. */
static inline uint32_t *singleton_sets(Arena *arena, uint32_t count)
{
    uint32_t *parents = arena_reserve(arena, count, sizeof *parents);
    for (uint32_t i = 0; i < count; i++)
        parents[i] = i;
    return parents;
}

static inline uint32_t set_root(uint32_t *parents, uint32_t member)
{
    while (parents[member] != member) {
        parents[member] = parents[parents[member]];
        member = parents[member];
    }
    return member;
}
