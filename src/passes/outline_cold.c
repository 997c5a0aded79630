/* outline_cold.c - moves the stretches that ran only rarely out of a function's hot part, so that
 * the code that runs all the time lies closer together. They go to its warm part. */
#include "passes/pass.h"

enum {
    RARITY = 64,      /* a rare block runs at most once in so many runs of the function's hottest */
    LEAST_BYTES = 24, /* a shorter stretch saves no more than the longer jumps cost */
};

/* A rare block also runs less often than this in a million of the module's instructions. */
static const double MOST_HEAT = 2;

typedef struct {
    PassRun *run;
    uint64_t most_runs;
    IndexVec hot, warm;
} Outliner;

static bool is_rare(const Outliner *outliner, BlockId id)
{
    const Block *block = function_block(outliner->run->function, id);
    return id != BLOCK_ENTRY && !block->trace_role && block->count <= outliner->most_runs &&
           heat_of(outliner->run, block->count) < MOST_HEAT;
}

/* Takes the rare blocks from that position in the order on, and returns where they end. */
static uint32_t take_stretch(Outliner *outliner, uint32_t start)
{
    Function *function = outliner->run->function;
    const BlockId *order = function->order.items;
    uint32_t end = start, size = 0;
    for (; end < function->cold_start && is_rare(outliner, order[end]); end++) {
        const Block *block = function_block(function, order[end]);
        size += block_copied_size(function, block) + (block->end == END_BRANCH) * SHORT_JUMP_BYTES;
    }
    bool leaves = size >= LEAST_BYTES;
    if (leaves)
        pass_changed(outliner->run, function_block(function, order[start])->count);
    end = MAX(end, start + 1);
    for (uint32_t i = start; i < end; i++)
        vec_push(function->arena, leaves ? &outliner->warm : &outliner->hot, order[i]);
    return end;
}

static void outline_cold(PassRun *run)
{
    Function *function = run->function;
    Outliner outliner = {run, hottest_count(function) / RARITY, {0}, {0}};
    if (heat_of(run, outliner.most_runs) <= 0)
        return;
    for (uint32_t i = 0; i < function->cold_start;)
        i = take_stretch(&outliner, i);
    BlockId *next = function->order.items;
    VEC_EACH (id, &outliner.hot)
        *next++ = *id;
    VEC_EACH (id, &outliner.warm)
        *next++ = *id;
    function->cold_start = outliner.hot.count;
}

const Pass OUTLINE_COLD = {"outline-cold", "moves code that ran only rarely away from the hot code",
                           0, ALL_ANALYSES, outline_cold};
