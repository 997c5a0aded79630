/* reshape.h - how passes change a function's graph. Each change keeps the counts adding up, and may
 * move all blocks and edges: keep their numbers, not pointers. */
#pragma once

#include "code/edit.h"

/* `count` times `part` over `whole`, rounded down; 0 if `whole` is. */
uint64_t scaled_count(uint64_t count, uint64_t part, uint64_t whole);

/* Whether control can arrive there by no edge, with nothing known of the registers. */
static inline bool block_is_root(const Function *function, BlockId id)
{
    const Block *block = function_block(function, id);
    return id == BLOCK_ENTRY || block->is_landing_pad || block->is_transfer_point;
}

/* The number of the block's most frequent edge, or NO_INDEX. */
uint32_t likeliest_edge(const Function *function, const Block *block);

/* Gives the block that end, and new edges for the caller to aim. Its instructions stay. */
void block_set_end(Function *function, BlockId id, BlockEnd end, uint32_t edge_count);

/* Appends `test`, whose last instruction is a branch, to a block that falls through. */
void block_end_with_branch(Function *function, BlockId id, const Snippet *test, Edge taken,
                           Edge not_taken);

/* A new block that has the instructions from `position` on, and the end. The old one falls into it.
 */
BlockId function_split_block(Function *function, BlockId id, uint32_t position);

bool block_can_be_copied(const Block *block);

/* A new block like `id`, which takes `count` of its runs and their share of each of its edges.
 * Nothing leads there yet. */
BlockId function_copy_block(Function *function, BlockId id, uint64_t count);

/* Sends the edge to such a copy of its target. */
BlockId function_peel_edge(Function *function, uint32_t edge);

/* Drops the blocks that nothing leads to, and gives new ones a place in the order. This is the one
 * call that numbers blocks and edges anew. */
void function_tidy(Function *function);
