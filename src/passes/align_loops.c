/* align_loops.c - starts a cache line at each place that the program's hot loops keep jumping to:
 * their heads, an interpreter's handlers, and the entries of the functions that they call. The
 * processor then fetches the most after each taken branch. */
#include "passes/passes.h"
#include "x86/encode.h"

/* Code that falls into a block runs through its padding, so most arrivals must be by a jump. */
enum { JUMPS_PER_FALL = 4 };

static uint64_t falls_into(const Function *function, uint32_t position)
{
    const Block *before = function_block(function, function->order.items[position - 1]);
    uint64_t count = 0;
    EACH_SUCCESSOR (edge, function, before)
        count += edge->to == function->order.items[position] ? edge->count : 0;
    return count;
}

void align_loops(Function *function, uint64_t min_count)
{
    uint32_t since_aligned = CACHE_LINE_BYTES;
    for (uint32_t i = 0; i < function->cold_start; i++) {
        Block *block = function_block(function, function->order.items[i]);
        uint64_t falls = i ? MIN(falls_into(function, i), block->count) : 0;
        uint64_t jumps = block->count - falls;
        bool is_early_in_line = since_aligned < CACHE_LINE_BYTES / 4;
        if (jumps > min_count && jumps / JUMPS_PER_FALL >= falls && !is_early_in_line) {
            block->alignment = CACHE_LINE_BYTES;
            since_aligned = 0;
        }
        since_aligned += block_copied_size(function, block);
    }
}
