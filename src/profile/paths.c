#include "profile/paths.h"

#include "profile/counts.h"
#include "profile/graph_index.h"

enum { PATH_BUDGET = 256, PATHS_PER_BLOCK = 4, LIMIT_STEP = 2, TOO_MANY = 1 << 28 };

typedef enum { UNSEEN, ON_STACK, FINISHED } Visit;

/* Fills in the order. Ends paths at each edge that closes a cycle, and says if there was one. */
static bool order_blocks(ProfileFunction *function, PathNumbering *numbering, Arena *arena)
{
    uint32_t count = function->blocks.count;
    uint8_t *visits = arena_array(arena, uint8_t, count);
    uint32_t *next_edges = arena_copy(arena, numbering->first_edges, count, sizeof *next_edges);
    IndexVec stack = {0};
    bool had_cycle = false;
    for (uint32_t root = 0; root < count; root++) {
        if (visits[root] == UNSEEN)
            vec_push(arena, &stack, root);
        while (stack.count > 0) {
            uint32_t id = vec_last(&stack);
            visits[id] = ON_STACK;
            if (next_edges[id] == numbering->first_edges[id + 1]) {
                visits[id] = FINISHED;
                vec_push(arena, &numbering->order, vec_pop(&stack));
                continue;
            }
            ProfileEdge *edge = &function->edges.items[next_edges[id]++];
            if (!edge_continues_paths(function, edge))
                continue;
            if (visits[edge->to] == UNSEEN)
                vec_push(arena, &stack, edge->to);
            else if (visits[edge->to] == ON_STACK)
                edge->ends_paths = had_cycle = true;
        }
    }
    return had_cycle;
}

static PathNumbering new_numbering(const ProfileFunction *function, Arena *arena)
{
    return (PathNumbering){.first_edges = find_first_edges(function, arena),
                           .onward = arena_array(arena, uint64_t, function->blocks.count),
                           .starts = arena_indexes(arena, function->blocks.count),
                           .offsets = arena_array(arena, uint32_t, function->edges.count)};
}

static void number_edges(const ProfileFunction *function, PathNumbering *numbering, uint32_t id)
{
    uint64_t ways = 0;
    for (uint32_t i = numbering->first_edges[id];
         i < numbering->first_edges[id + 1] && !function->blocks.items[id].ends_paths; i++) {
        const ProfileEdge *edge = &function->edges.items[i];
        numbering->offsets[i] = (uint32_t)ways;
        ways += edge->ends_paths ? 1 : numbering->onward[edge->to];
    }
    numbering->onward[id] = MIN(MAX(ways, 1), TOO_MANY);
}

static void number_starts(const ProfileFunction *function, PathNumbering *numbering)
{
    for (uint32_t id = 0; id < function->blocks.count; id++)
        numbering->starts[id] = function->blocks.items[id].is_entry ? 0 : NO_INDEX;
    VEC_EACH (edge, &function->edges)
        if (!edge_continues_paths(function, edge))
            numbering->starts[edge->to] = 0;
    numbering->count = 0;
    for (uint32_t id = 0; id < function->blocks.count; id++)
        if (numbering->starts[id] != NO_INDEX) {
            numbering->starts[id] = numbering->count;
            numbering->count = (uint32_t)MIN(numbering->count + numbering->onward[id], TOO_MANY);
        }
}

/* Where more than `limit` ways lead on from a block, its paths end at the edges that fork again. */
static void number_within(ProfileFunction *function, PathNumbering *numbering, uint64_t limit)
{
    VEC_EACH (id, &numbering->order) {
        number_edges(function, numbering, *id);
        if (numbering->onward[*id] <= limit)
            continue;
        for (uint32_t i = numbering->first_edges[*id]; i < numbering->first_edges[*id + 1]; i++)
            function->edges.items[i].ends_paths |=
                numbering->onward[function->edges.items[i].to] > 1;
        number_edges(function, numbering, *id);
    }
    number_starts(function, numbering);
}

uint32_t paths_counter_count(const PathNumbering *numbering)
{
    uint32_t count = 1;
    while (count < numbering->count)
        count *= 2;
    return count;
}

PathNumbering paths_place(ProfileFunction *function, Arena *arena)
{
    /* Control from outside brings no number with it, so every path through an entry starts there.
     */
    VEC_EACH (edge, &function->edges)
        edge->ends_paths = function->blocks.items[edge->to].is_entry;
    PathNumbering numbering = new_numbering(function, arena);
    order_blocks(function, &numbering, arena);

    uint32_t edge_count = function->edges.count;
    uint32_t budget = MAX(PATH_BUDGET, PATHS_PER_BLOCK * function->blocks.count);
    const ProfileEdge *uncut = arena_copy(arena, function->edges.items, edge_count, sizeof *uncut);
    for (uint64_t limit = PATH_BUDGET; limit > 0; limit /= LIMIT_STEP) {
        for (uint32_t i = 0; i < edge_count; i++)
            function->edges.items[i] = uncut[i];
        number_within(function, &numbering, limit);
        if (numbering.count <= budget)
            break;
    }
    function->has_paths = true;
    function->path_counter = function->counter_count;
    function->counter_count += 1 + paths_counter_count(&numbering);
    return numbering;
}

/* The path that starts at block `id` and whose offsets add up to `rest`. */
static ProfilePath trace_path(const ProfileFunction *function, const PathNumbering *numbering,
                              uint32_t id, uint32_t rest, uint32_t *blocks)
{
    ProfilePath path = {.blocks = blocks, .next = NO_INDEX};
    while (path.next == NO_INDEX) {
        blocks[path.block_count++] = id;
        uint32_t chosen = numbering->first_edges[id], end = numbering->first_edges[id + 1];
        if (function->blocks.items[id].ends_paths || chosen == end)
            break;
        while (chosen + 1 < end && numbering->offsets[chosen + 1] <= rest)
            chosen++;
        rest -= numbering->offsets[chosen];
        id = function->edges.items[chosen].to;
        if (function->edges.items[chosen].ends_paths)
            path.next = id;
    }
    return path;
}

bool paths_collect(ProfileFunction *function, const uint64_t *counters, Arena *arena,
                   Arena *scratch)
{
    PathNumbering numbering = new_numbering(function, scratch);
    if (order_blocks(function, &numbering, scratch))
        return false;
    number_within(function, &numbering, TOO_MANY);
    if (numbering.count >= MIN(function->counter_count - function->path_counter, TOO_MANY))
        return false;

    const uint64_t *counts = counters + function->path_counter + 1;
    uint32_t *blocks = arena_indexes(scratch, function->blocks.count);
    for (uint32_t id = 0; id < function->blocks.count; id++)
        for (uint32_t i = 0; numbering.starts[id] != NO_INDEX && i < numbering.onward[id]; i++) {
            if (counts[numbering.starts[id] + i] == 0)
                continue;
            ProfilePath path = trace_path(function, &numbering, id, i, blocks);
            path.count = counts[numbering.starts[id] + i];
            path.blocks = arena_copy(arena, blocks, path.block_count, sizeof *blocks);
            vec_push(arena, &function->paths, path);
        }
    paths_sort(function);
    return true;
}

static int compare_routes(const void *left, const void *right)
{
    const ProfilePath *a = left, *b = right;
    for (uint32_t i = 0; i < MIN(a->block_count, b->block_count); i++)
        if (a->blocks[i] != b->blocks[i])
            return compare_numbers(a->blocks[i], b->blocks[i]);
    int order = compare_numbers(a->block_count, b->block_count);
    return order ? order : compare_numbers(a->next, b->next);
}

static int compare_most_frequent_first(const void *left, const void *right)
{
    const ProfilePath *a = left, *b = right;
    int order = compare_numbers(b->count, a->count);
    return order ? order : compare_routes(a, b);
}

void paths_sort(ProfileFunction *function)
{
    MERGE_EQUAL(&function->paths, compare_routes);
    vec_sort(&function->paths, compare_most_frequent_first);
}

void paths_add(ProfileFunction *sum, const ProfileFunction *other, Arena *arena)
{
    sum->has_paths |= other->has_paths;
    uint32_t known = sum->paths.count;
    vec_sort(&sum->paths, compare_routes);
    VEC_EACH (path, &other->paths) {
        ProfilePath *same =
            known ? bsearch(path, sum->paths.items, known, sizeof *path, compare_routes) : NULL;
        if (same) {
            same->count = count_sum(same->count, path->count);
            continue;
        }
        vec_push(arena, &sum->paths, *path);
        vec_last(&sum->paths).blocks =
            arena_copy(arena, path->blocks, path->block_count, sizeof *path->blocks);
    }
    paths_sort(sum);
}
