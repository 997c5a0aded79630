/* inline_calls.c - puts a callee's head in place of a hot call. */
#include "passes/heads.h"

/* For each byte that the caller grows by, in a million instructions. Even lukewarm calls pay, as
 * they are the ones whose callees have left the caches. */
static const double SAVING_PER_BYTE = 0.005;

/* With more of its calls going on in the callee than this, a head is only an early exit. */
static const double MOST_LEFT = 0.1;

static const Head *head_for(const PassRun *run, const Block *block)
{
    const Program *program = run->function->program;
    bool calls = block->end == END_CALL && block_last(block)->reference == REFERENCE_FUNCTION;
    if (!block->count || !(calls || block->end == END_TAIL_CALL) || !can_take_head(block))
        return NULL;
    const Region *callee = program_entry_at(program, block->callee);
    const Head *head = callee ? run->module->heads[region_number(program, callee)] : NULL;
    if (!head)
        return NULL;
    double saved = calls ? head->saved : 1 - head->left, heat = heat_of(run, block->count);
    return heat > 0 && heat * saved >= SAVING_PER_BYTE * ((int)head->size - JUMP_BYTES) ? head
                                                                                        : NULL;
}

static void inline_heads(PassRun *run, bool are_exits)
{
    for (BlockId id = 0, count = run->function->blocks.count; id < count && run->module->heads;
         id++) {
        const Head *head = head_for(run, function_block(run->function, id));
        if (head && (head->left > MOST_LEFT) == are_exits)
            inline_head(run, id, head);
    }
}

static void inline_calls(PassRun *run)
{
    inline_heads(run, false);
}

static void inline_exits(PassRun *run)
{
    inline_heads(run, true);
}

const Pass INLINE_CALLS = {"inline-calls", "copies a callee's hot paths into a hot call", 0, 0,
                           inline_calls};
const Pass INLINE_EXITS = {"inline-exits", "copies a callee's early exit, and calls the rest", 0, 0,
                           inline_exits};
