/* unroll_loops.c - doubles the hot way round a small loop, so that every other turn falls through.
 * Each copy keeps its tests, so nothing has to be known of the number of turns. */
#include "passes/pass.h"

enum { MAX_CYCLE_BLOCKS = 8, MAX_CYCLE_BYTES = 40, DOUBLINGS = 2 };

/* Of getting round; and jumps saved for each new byte, in a million instructions. */
static const double LEAST_CHANCE = 0.8, SAVING_PER_BYTE = 2;

typedef struct {
    BlockId ids[MAX_CYCLE_BLOCKS];
    uint32_t edges[MAX_CYCLE_BLOCKS]; /* out of each; the last leads back */
    uint32_t length, bytes;
    double chance; /* of getting round */
} Cycle;

static bool adds_up(const Function *function, const Block *block, uint32_t edge)
{
    Edge along = function->edges.items[edge];
    return along.count && along.count <= block->count &&
           along.count <= function_block(function, along.to)->count;
}

static bool find_cycle(const Function *function, BlockId header, Cycle *cycle)
{
    *cycle = (Cycle){.chance = 1};
    for (BlockId id = header; cycle->length == 0 || id != header; cycle->length++) {
        const Block *block = function_block(function, id);
        uint32_t edge = likeliest_edge(function, block);
        if (cycle->length == MAX_CYCLE_BLOCKS || !block_ends_plainly(block) ||
            !adds_up(function, block, edge) || block->instruction_count > MAX_CYCLE_BYTES ||
            !block_can_be_copied(block))
            return false;
        cycle->ids[cycle->length] = id;
        cycle->edges[cycle->length] = edge;
        cycle->bytes += block_copied_size(function, block) + SHORT_JUMP_BYTES;
        cycle->chance *= (double)function->edges.items[edge].count / (double)block->count;
        id = function->edges.items[edge].to;
    }
    return true;
}

/* The copy gets the turns that follow a turn of the original, which are those that came back less
 * those that now come back from the copy. */
static void double_cycle(PassRun *run, const Cycle *cycle)
{
    Function *function = run->function;
    uint32_t back = cycle->edges[cycle->length - 1];
    uint64_t turns = (uint64_t)((double)function->edges.items[back].count / (1 + cycle->chance));
    BlockId first = function_copy_block(function, cycle->ids[0], turns), copy = first;
    for (uint32_t i = 0; i + 1 < cycle->length; i++) {
        uint32_t way = cycle->edges[i] - function_block(function, cycle->ids[i])->first_edge;
        copy = function_peel_edge(function, function_block(function, copy)->first_edge + way);
    }
    function->edges.items[back].to = first;
    run->imported_misfit += 4 * (cycle->length + 1); /* by rounding */
    pass_changed(run, turns);
}

static bool pays(const PassRun *run, const Cycle *cycle)
{
    uint64_t turns = run->function->edges.items[cycle->edges[cycle->length - 1]].count;
    return cycle->bytes <= MAX_CYCLE_BYTES && cycle->chance >= LEAST_CHANCE &&
           heat_of(run, turns / 2) > SAVING_PER_BYTE * cycle->bytes;
}

static bool has_cycle_that_pays(const PassRun *run, BlockId id, Cycle *cycle)
{
    return find_cycle(run->function, id, cycle) && pays(run, cycle);
}

static void unroll_loops(PassRun *run)
{
    Cycle cycle;
    for (BlockId id = 0, count = run->function->blocks.count; id < count; id++)
        for (int round = 0; round < DOUBLINGS && has_cycle_that_pays(run, id, &cycle); round++) {
            pass_provide(run, LOOPS); /* They stay as they were before the first change. */
            if (run->loops.nodes[id].is_header)
                double_cycle(run, &cycle);
        }
}

const Pass UNROLL_LOOPS = {"unroll-loops", "repeats the hot way round a small loop", LOOPS, 0,
                           unroll_loops};
