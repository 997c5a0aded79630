#include "code/reshape.h"

uint64_t scaled_count(uint64_t count, uint64_t part, uint64_t whole)
{
    __extension__ typedef unsigned __int128 Wide;
    return whole ? (uint64_t)MIN((Wide)count * part / whole, (Wide)INT64_MAX) : 0;
}

uint32_t likeliest_edge(const Function *function, const Block *block)
{
    uint32_t best = NO_INDEX;
    for (uint32_t i = block->first_edge; i < block->first_edge + block->edge_count; i++)
        if (best == NO_INDEX || function->edges.items[i].count > function->edges.items[best].count)
            best = i;
    return best;
}

void block_set_end(Function *function, BlockId id, BlockEnd end, uint32_t edge_count)
{
    Block *block = function_block(function, id);
    block->end = (uint8_t)end;
    block->callee = block->resume = 0;
    block->target_count = 0;
    block->may_leave = false;
    block->first_edge = function->edges.count;
    block->edge_count = edge_count;
    for (uint32_t i = 0; i < edge_count; i++)
        vec_push(function->arena, &function->edges, (Edge){NO_INDEX, 0});
}

void block_end_with_branch(Function *function, BlockId id, const Snippet *test, Edge taken,
                           Edge not_taken)
{
    block_set_end(function, id, END_BRANCH, 2);
    Block *block = function_block(function, id);
    block_splice(block, block->instruction_count, 0, test);
    *block_edge(function, block, EDGE_TAKEN) = taken;
    *block_edge(function, block, EDGE_NOT_TAKEN) = not_taken;
}

static BlockId add_inner_block(Function *function, Block block)
{
    block.alignment = 0;
    block.is_landing_pad = block.is_transfer_point = false;
    vec_push(function->arena, &function->blocks, block);
    return function->blocks.count - 1;
}

/* Where the original goes on after the instructions before that position. */
static uint64_t address_at(const Function *function, const Block *block, uint32_t position)
{
    if (block->is_inlined)
        return block->address;
    if (position < block->instruction_count && block->instructions[position].origin)
        return block->instructions[position].origin;
    while (position-- > 0)
        if (block->instructions[position].origin)
            return original_end(function, &block->instructions[position]);
    return block->address;
}

BlockId function_split_block(Function *function, BlockId id, uint32_t position)
{
    Block rest = *function_block(function, id);
    rest.address = address_at(function, &rest, position);
    if (position < rest.instruction_count)
        rest.frame = rest.instructions[position].frame;
    else if (rest.edge_count)
        rest.frame = function_block(function, block_edge(function, &rest, 0)->to)->frame;
    rest.trace_role = rest.trace_role ? TRACE_TAIL : OFF_TRACE;
    rest.instructions += position;
    rest.instruction_count -= position;
    BlockId rest_id = add_inner_block(function, rest);
    block_set_end(function, id, END_FALL, 1);
    function_block(function, id)->instruction_count = position;
    *block_edge(function, function_block(function, id), 0) = (Edge){rest_id, rest.count};
    return rest_id;
}

bool block_can_be_copied(const Block *block)
{
    for (uint32_t i = 0; i < block->instruction_count; i++)
        if (block->instructions[i].shape->operation == OP_SITE)
            return false;
    return block->end != END_DISPATCH;
}

BlockId function_copy_block(Function *function, BlockId id, uint64_t count)
{
    Block copy = *function_block(function, id);
    uint32_t first_edge = copy.first_edge;
    uint64_t whole = copy.count, seen = 0, given = 0;
    copy.count = MIN(count, whole);
    copy.first_edge = function->edges.count;
    copy.instructions =
        arena_copy(function->arena, copy.instructions, copy.instruction_count, sizeof(Instruction));
    for (uint32_t i = first_edge; i < first_edge + copy.edge_count; i++) {
        Edge edge = function->edges.items[i];
        seen += edge.count; /* Running totals, so that the roundings cancel. */
        edge.count = MIN(scaled_count(seen, copy.count, whole) - given, edge.count);
        given += edge.count;
        function->edges.items[i].count -= edge.count;
        vec_push(function->arena, &function->edges, edge);
    }
    function_block(function, id)->count -= copy.count;
    return add_inner_block(function, copy);
}

BlockId function_peel_edge(Function *function, uint32_t edge)
{
    Edge old = function->edges.items[edge];
    BlockId copy = function_copy_block(function, old.to, old.count);
    function->edges.items[edge].to = copy;
    return copy;
}
