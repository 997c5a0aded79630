/* placement.c - fits the blocks that a pass added into the function's order. */
#include "code/edit.h"

/* The order as a ring. Two extra nodes stand for the ends of the hot and of the cold part. */
typedef struct {
    Function *function;
    uint32_t *next, *previous; /* NO_INDEX for a block that has no place yet */
    bool *is_cold;
    uint32_t hot_end, cold_end;
} Ring;

static void insert_after(Ring *ring, uint32_t before, uint32_t node)
{
    uint32_t after = ring->next[before];
    ring->next[node] = after;
    ring->previous[node] = before;
    ring->next[before] = ring->previous[after] = node;
    ring->is_cold[node] =
        before == ring->hot_end || (before != ring->cold_end && ring->is_cold[before]);
}

static Ring ring_from_order(Function *function)
{
    uint32_t count = function->blocks.count;
    Ring ring = {function,
                 arena_indexes(function->arena, count + 2),
                 arena_indexes(function->arena, count + 2),
                 arena_array(function->arena, bool, count + 2),
                 count,
                 count + 1};
    ring.next[ring.cold_end] = ring.previous[ring.cold_end] = ring.cold_end;
    insert_after(&ring, ring.cold_end, ring.hot_end);
    for (uint32_t i = 0; i < function->order.count; i++)
        insert_after(&ring, ring.previous[i < function->cold_start ? ring.hot_end : ring.cold_end],
                     function->order.items[i]);
    return ring;
}

static bool can_fall_through(const Block *block)
{
    return block->end != END_DISPATCH && block->end != END_INDIRECT_JUMP;
}

/* The edge from `from` to the block behind it, or NULL. */
static const Edge *fall_through_of(const Ring *ring, uint32_t from)
{
    if (from >= ring->hot_end || !can_fall_through(function_block(ring->function, from)))
        return NULL;
    EACH_SUCCESSOR (edge, ring->function, function_block(ring->function, from))
        if (edge->to == ring->next[from])
            return edge;
    return NULL;
}

static bool fits_behind_source(const Ring *ring, BlockId id, const Predecessor *source)
{
    const Function *function = ring->function;
    if (ring->next[source->from] == NO_INDEX ||
        !can_fall_through(function_block(function, source->from)))
        return false;
    const Edge *displaced = fall_through_of(ring, source->from);
    const Block *block = function_block(function, id);
    bool leads_to_follower =
        block->edge_count && block_edge(function, block, 0)->to == ring->next[source->from];
    return !displaced || leads_to_follower ||
           function->edges.items[source->edge].count > displaced->count;
}

static bool fits_before_target(const Ring *ring, const Block *block)
{
    if (block->edge_count != 1)
        return false;
    uint32_t before = ring->previous[block_edge(ring->function, block, 0)->to];
    return before != NO_INDEX && before != ring->cold_end && !fall_through_of(ring, before);
}

static void place(Ring *ring, BlockId id, const Predecessor *source)
{
    const Block *block = function_block(ring->function, id);
    uint32_t before = ring->previous[ring->is_cold[source->from] ? ring->cold_end : ring->hot_end];
    if (fits_behind_source(ring, id, source))
        before = source->from;
    else if (fits_before_target(ring, block))
        before = ring->previous[block_edge(ring->function, block, 0)->to];
    insert_after(ring, before, id);
}

void function_place_new_blocks(Function *function)
{
    if (function->order.count == function->blocks.count)
        return;
    Ring ring = ring_from_order(function);
    Predecessors predecessors = function_predecessors(function);
    for (BlockId id = 0; id < function->blocks.count; id++)
        if (ring.next[id] == NO_INDEX && function_block(function, id)->is_detour)
            insert_after(&ring, ring.previous[ring.cold_end], id);
        else if (ring.next[id] == NO_INDEX && predecessors.first[id] < predecessors.first[id + 1])
            place(&ring, id, &predecessors.items[predecessors.first[id]]);

    function->order.count = 0;
    for (uint32_t node = ring.next[ring.cold_end]; node != ring.cold_end; node = ring.next[node])
        if (node == ring.hot_end)
            function->cold_start = function->order.count;
        else
            vec_push(function->arena, &function->order, node);
}
