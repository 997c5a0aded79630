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

static void inline_imports(PassRun *run)
{
    Function *function = run->function;
    ImportCallVec calls = find_import_calls(run);
    VEC_EACH (call, &calls) {
        const Block *block = function_block(function, call->block);
        const Head *head = can_take_head(block) ? read_import_head(function, call->guess) : NULL;
        if (head && is_worth_it(run, block, head))
            inline_head(run, guard_import_call(function, call, CELL_INLINED), head);
    }
}

const Pass INLINE_IMPORTS = {"inline-imports",
                             "copies a hot import's head into the call; only in a process", 0, 0,
                             inline_imports};
