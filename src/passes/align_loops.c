/* align_loops.c - starts a cache line at each place that the program's hot loops keep jumping to:
 * their heads, an interpreter's handlers, and the entries of the functions that they call. The
 * processor then fetches the most after each taken branch. */
#include "passes/passes.h"
#include "x86/encode.h"

/* Code that falls into a block runs through its padding, so most arrivals must be by a jump. */
enum { JUMPS_PER_FALL = 4 };

/* Padding costs cache space, so only a loop that turns once in this many instructions gets it. */
enum { INSTRUCTIONS_PER_HOT_TURN = 20000 };

static uint64_t falls_into(const Function *function, uint32_t position)
{
    const Block *before = function_block(function, function->order.items[position - 1]);
    uint64_t count = 0;
    EACH_SUCCESSOR (edge, function, before)
        count += edge->to == function->order.items[position] ? edge->count : 0;
    return count;
}

static uint64_t least_turns(const ModuleView *module)
{
    uint64_t turns = module->instructions / INSTRUCTIONS_PER_HOT_TURN;
    if (module->mode == PROFILE_COVER)
        return UINT64_MAX;
    /* In a short profile, that share of the instructions is less than a few samples show. */
    return module->mode == PROFILE_SAMPLE ? MAX(turns, INSTRUCTIONS_PER_SAMPLE / 2) : turns;
}

void align_loops(PassRun *run)
{
    Function *function = run->function;
    uint64_t min_count = least_turns(run->module);
    uint32_t since_aligned = CACHE_LINE_BYTES;
    for (uint32_t i = 0; i < function->cold_start; i++) {
        Block *block = function_block(function, function->order.items[i]);
        uint64_t falls = i ? MIN(falls_into(function, i), block->count) : 0;
        uint64_t jumps = block->count - falls;
        bool is_early_in_line = since_aligned < CACHE_LINE_BYTES / 4;
        if (jumps > min_count && jumps / JUMPS_PER_FALL >= falls && !is_early_in_line) {
            block->alignment = CACHE_LINE_BYTES;
            since_aligned = 0;
            pass_changed(run, jumps);
        }
        since_aligned += block_copied_size(function, block);
    }
}

const Pass ALIGN_LOOPS = {"align-loops", "starts a cache line where hot code keeps jumping to", 0,
                          ALL_ANALYSES, align_loops};
