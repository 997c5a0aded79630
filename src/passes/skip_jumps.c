/* skip_jumps.c - sends edges past blocks that hold nothing but no-ops and a jump. */
#include "passes/passes.h"

/* Ends the walk through a loop of such blocks. */
enum { MAX_SKIPPED = 8 };

static bool is_empty(const Function *function, BlockId id)
{
    const Block *block = function_block(function, id);
    return (block->end == END_FALL || block->end == END_JUMP) &&
           block_copied_size(function, block) == 0;
}

static void skip_from(PassRun *run, Edge *edge, const bool *empty)
{
    for (int skipped = 0; skipped < MAX_SKIPPED && empty[edge->to]; skipped++) {
        Block *block = function_block(run->function, edge->to);
        Edge *onward = block_edge(run->function, block, 0);
        if (onward == edge)
            return;
        block->count -= MIN(block->count, edge->count);
        onward->count -= MIN(onward->count, edge->count);
        edge->to = onward->to;
        pass_changed(run, edge->count);
    }
}

void skip_jumps(PassRun *run)
{
    Function *function = run->function;
    bool *empty = arena_array(function->arena, bool, function->blocks.count);
    for (BlockId id = 0; id < function->blocks.count; id++)
        empty[id] = is_empty(function, id);
    VEC_EACH (edge, &function->edges)
        skip_from(run, edge, empty);
}

const Pass SKIP_JUMPS = {"skip-jumps", "sends edges past blocks that only jump", 0, 0, skip_jumps};
