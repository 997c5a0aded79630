/* tidy.c - drops what passes have left unreachable, and closes the gaps. */
#include "code/reshape.h"

static bool *find_reached(const Function *function)
{
    bool *is_reached = arena_array(function->arena, bool, function->blocks.count);
    BlockId *pending = arena_reserve(function->arena, function->blocks.count, sizeof *pending);
    uint32_t count = 0;
    for (BlockId id = 0; id < function->blocks.count; id++)
        if ((is_reached[id] = block_is_root(function, id)))
            pending[count++] = id;
    while (count) {
        const Block *block = function_block(function, pending[--count]);
        EACH_SUCCESSOR (edge, function, block)
            if (!is_reached[edge->to]) {
                is_reached[edge->to] = true;
                pending[count++] = edge->to;
            }
    }
    return is_reached;
}

static void renumber_tables(Function *function, const uint32_t *new_ids, const uint32_t *new_edges)
{
    uint32_t kept = 0;
    VEC_EACH (dispatch, &function->dispatches)
        if ((dispatch->block = new_ids[dispatch->block]) != NO_INDEX)
            function->dispatches.items[kept++] = *dispatch;
    function->dispatches.count = kept;
    VEC_EACH (table, &function->tables)
        VEC_EACH (entry, &table->entries)
            entry->edge = entry->edge == NO_INDEX ? NO_INDEX : new_edges[entry->edge];
}

static void renumber_order(Function *function, const uint32_t *new_ids)
{
    uint32_t kept = 0, cold_start = 0;
    for (uint32_t i = 0; i < function->order.count; i++)
        if (new_ids[function->order.items[i]] != NO_INDEX) {
            function->order.items[kept++] = new_ids[function->order.items[i]];
            cold_start += i < function->cold_start;
        }
    function->order.count = kept;
    function->cold_start = cold_start;
}

static void close_gaps(Function *function, const bool *is_reached, uint32_t edge_count)
{
    uint32_t *new_ids = arena_indexes(function->arena, function->blocks.count), kept = 0;
    uint32_t *new_edges = arena_indexes(function->arena, function->edges.count);
    for (BlockId id = 0; id < function->blocks.count; id++)
        if (is_reached[id]) {
            function->blocks.items[kept] = function->blocks.items[id];
            new_ids[id] = kept++;
        }
    function->blocks.count = kept;

    Edge *edges = arena_reserve(function->arena, edge_count, sizeof *edges);
    uint32_t next = 0;
    VEC_EACH (block, &function->blocks) {
        EACH_SUCCESSOR (edge, function, block) {
            new_edges[edge - function->edges.items] = next;
            edges[next++] = (Edge){new_ids[edge->to], edge->count};
        }
        block->first_edge = next - block->edge_count;
    }
    function->edges.items = edges;
    function->edges.count = function->edges.capacity = edge_count;
    VEC_EACH (pad, &function->site_pads)
        *pad = *pad == NO_INDEX ? NO_INDEX : new_ids[*pad];
    renumber_tables(function, new_ids, new_edges);
    renumber_order(function, new_ids);
}

void function_tidy(Function *function)
{
    const bool *is_reached = find_reached(function);
    uint32_t edge_count = 0;
    bool all_are_reached = true;
    for (BlockId id = 0; id < function->blocks.count; id++) {
        edge_count += is_reached[id] ? function_block(function, id)->edge_count : 0;
        all_are_reached &= is_reached[id];
    }
    if (!all_are_reached || edge_count != function->edges.count)
        close_gaps(function, is_reached, edge_count);
    function_place_new_blocks(function);
}
