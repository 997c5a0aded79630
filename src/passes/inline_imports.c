/* inline_imports.c - behind a guard, puts the head of another module's function in place of a hot
 * call through a slot. */
#include "passes/import_heads.h"

/* For each byte that the caller grows by, in a million instructions. */
static const double CALLS_PER_BYTE = 0.5;

/* A call that leaves the head runs the original code, which is slower than the copy. */
static const double MOST_LEFT = 0.15;

static bool is_worth_it(const PassRun *run, const Block *call, const Head *head)
{
    double left = 0;
    VEC_EACH (block, &head->blocks)
        left += block->end == END_INDIRECT_CALL ? (double)block->count / HEAD_CALLS : 0;
    return left <= MOST_LEFT && heat_of(run, call->count) >= CALLS_PER_BYTE * head->size;
}

static void end_with(Function *function, BlockId id, Encoding transfer, BlockEnd end)
{
    Block *block = function_block(function, id);
    bool replaces = block->end == END_INDIRECT_CALL;
    Snippet snippet = snippet_at(function, block->frame);
    snippet_add(&snippet, transfer);
    block_splice(block, block->instruction_count - replaces, replaces, &snippet);
    block_set_end(function, id, end, 0);
}

/* The jump becomes a call for a moment. Then the head's ways out become what they were. */
static void inline_at_jump(PassRun *run, BlockId id, const Head *head)
{
    Function *function = run->function;
    Block jump = *function_block(function, id);
    BlockId after = function_add_block(function, &jump, END_TRAP, 0);
    block_set_end(function, id, END_CALL, 1);
    *block_edge(function, function_block(function, id), 0) = (Edge){after, jump.count};
    inline_head(run, id, head);
    for (BlockId inlined = after + 1; inlined < function->blocks.count; inlined++) {
        const Block *block = function_block(function, inlined);
        if (block->end == END_INDIRECT_CALL)
            end_with(function, inlined, encode_jump_to_register(GUARD_REGISTER), END_INDIRECT_TAIL);
        else if (block_edge(function, block, 0)->to == after)
            end_with(function, inlined, RETURN, END_RETURN);
    }
}

static void inline_imports(PassRun *run)
{
    Function *function = run->function;
    ImportCallVec calls = find_import_calls(run);
    VEC_EACH (call, &calls) {
        const Block *block = function_block(function, call->block);
        bool jumps = block->end == END_TAIL_CALL || block->end == END_INDIRECT_TAIL;
        const Head *head =
            jumps || block->edge_count ? read_import_head(function, call->guess) : NULL;
        if (head && is_worth_it(run, block, head))
            (jumps ? inline_at_jump
                   : inline_head)(run, guard_import_call(function, call, CELL_INLINED), head);
    }
}

const Pass INLINE_IMPORTS = {"inline-imports",
                             "copies a hot import's head into the call; only in a process", 0, 0,
                             inline_imports};
