#include "profile/graph_index.h"

uint32_t *count_ways_in(const ProfileFunction *function, Arena *arena)
{
    uint32_t *ways = arena_reserve(arena, function->blocks.count, sizeof *ways);
    for (uint32_t id = 0; id < function->blocks.count; id++)
        ways[id] = function->blocks.items[id].is_entry;
    VEC_EACH (edge, &function->edges)
        ways[edge->to]++;
    return ways;
}

uint32_t *find_first_edges(const ProfileFunction *function, Arena *arena)
{
    uint32_t *first = arena_array(arena, uint32_t, function->blocks.count + 1);
    VEC_EACH (edge, &function->edges)
        first[edge->from + 1]++;
    for (uint32_t id = 0; id < function->blocks.count; id++)
        first[id + 1] += first[id];
    return first;
}
