/* A trial layout tells which edges would be taken jumps. A trace is as long as saves the most of
 * those, less a charge for its bytes; so it ends where a jump was due anyway. */
#include "passes/traces.h"

#include <assert.h>

#include "passes/passes.h"
#include "passes/path_odds.h"

enum { MAX_TRACE_BLOCKS = 12, LEAST_CHARGE_BYTES = 4 };

typedef struct {
    PassRun *run;
    const TracePolicy *policy;
    IndexVec falls_by; /* for each block, the edge that falls out of it, or NO_INDEX */
    IndexVec fed_by;   /* and the one that falls into it */
} Tracer;

typedef struct {
    uint32_t ways[MAX_TRACE_BLOCKS];        /* which of each block's edges it goes on by */
    double taken_chances[MAX_TRACE_BLOCKS]; /* by the paths; or negative */
    uint32_t length;
} Trace;

static void note_new_blocks(Tracer *tracer)
{
    Function *function = tracer->run->function;
    while (tracer->falls_by.count < function->blocks.count) {
        vec_push(function->arena, &tracer->falls_by, NO_INDEX);
        vec_push(function->arena, &tracer->fed_by, NO_INDEX);
    }
}

static void let_fall(Tracer *tracer, BlockId from, uint32_t edge)
{
    tracer->falls_by.items[from] = edge;
    tracer->fed_by.items[tracer->run->function->edges.items[edge].to] = edge;
}

static bool jumps_directly(const Block *block)
{
    return block->edge_count && block->end != END_INDIRECT_JUMP && block->end != END_DISPATCH;
}

static void lay_out_on_trial(Tracer *tracer)
{
    Function *function = tracer->run->function;
    Function trial = *function;
    order_hot_blocks(&trial);
    note_new_blocks(tracer);
    assert(tracer->falls_by.count); /* A function has its entry block. */
    BlockId next = NO_INDEX;
    for (uint32_t i = trial.cold_start; i-- > 0; next = trial.order.items[i]) {
        const Block *block = function_block(function, trial.order.items[i]);
        EACH_SUCCESSOR (edge, function, block)
            if (edge->to == next && jumps_directly(block))
                let_fall(tracer, trial.order.items[i], (uint32_t)(edge - function->edges.items));
    }
}

static double flow_along(const Tracer *tracer, uint32_t edge)
{
    return edge == NO_INDEX ? 0 : (double)tracer->run->function->edges.items[edge].count;
}

/* The chance of each of the block's one or two edges. Returns the likelier. */
static uint32_t weigh_edges(const Function *function, const Block *block, double taken_chance,
                            double chances[2])
{
    double first = (double)block_edge(function, block, 0)->count;
    double all =
        first + (block->edge_count > 1 ? (double)block_edge(function, block, 1)->count : 0);
    chances[0] = taken_chance >= 0 ? taken_chance : all > 0 ? first / all : 1;
    chances[1] = 1 - chances[0];
    return chances[1] > chances[0];
}

static Trace choose_trace(const Tracer *tracer, BlockId from, uint32_t edge)
{
    const PassRun *run = tracer->run;
    const Function *function = run->function;
    BlockId ids[MAX_TRACE_BLOCKS + 1] = {from}, id = function->edges.items[edge].to;
    PathBundle paths =
        paths_along(run, function_block(function, from), function_block(function, id));
    double flow = flow_along(tracer, edge), unit = heat_of(run, 1), best = 0;
    double saved = flow - flow_along(tracer, tracer->falls_by.items[from]);
    Trace trace = {0};
    for (uint32_t i = 0, bytes = 0; i < MAX_TRACE_BLOCKS && !indexes_contain(ids, i + 1, id); i++) {
        const Block *block = function_block(function, ids[i + 1] = id);
        bytes += block_copied_size(function, block) + (block->end == END_BRANCH ? BRANCH_BYTES : 0);
        if (bytes > tracer->policy->max_bytes || !block_can_be_copied(block))
            break;
        double chances[2] = {0}, last_jump = 0;
        uint32_t way = 0, falling = tracer->falls_by.items[id];
        trace.taken_chances[i] = block->end == END_BRANCH ? paths_taken_chance(&paths, block) : -1;
        if (jumps_directly(block)) {
            trace.ways[i] = way = weigh_edges(function, block, trace.taken_chances[i], chances);
            id = block_edge(function, block, way)->to;
            saved += flow * (chances[way] -
                             (falling == NO_INDEX ? 0 : chances[falling - block->first_edge]));
            flow *= chances[way];
            last_jump = MIN(flow, flow_along(tracer, tracer->fed_by.items[id]));
        }
        double worth = (saved - last_jump) * unit -
                       tracer->policy->saving_per_byte * MAX(bytes, LEAST_CHARGE_BYTES);
        if (worth > best && tracer->policy->may_end(block)) {
            best = worth;
            trace.length = i + 1;
        }
        if (!jumps_directly(block))
            break;
        if (block->end == END_BRANCH)
            paths_follow(&paths, block, way == EDGE_TAKEN);
    }
    return trace;
}

/* Trades runs between the two blocks' edges, so that what reaches their targets stays the same. */
static void set_odds(Function *function, BlockId copy, BlockId original, double taken_chance)
{
    Edge *own = block_edge(function, function_block(function, copy), 0);
    Edge *rest = block_edge(function, function_block(function, original), 0);
    uint64_t wanted = (uint64_t)(taken_chance * (double)(own[0].count + own[1].count));
    uint32_t more = wanted < own[0].count, less = !more;
    uint64_t moved = more ? own[0].count - wanted : wanted - own[0].count;
    moved = MIN(moved, MIN(own[less].count, rest[more].count));
    own[more].count += moved;
    rest[more].count -= moved;
    own[less].count -= moved;
    rest[less].count += moved;
}

static void copy_trace(Tracer *tracer, BlockId from, uint32_t edge, const Trace *trace)
{
    Function *function = tracer->run->function;
    pass_changed(tracer->run, function->edges.items[edge].count);
    for (uint32_t i = 0; i < trace->length; i++) {
        BlockId original = function->edges.items[edge].to;
        BlockId copy = function_peel_edge(function, edge);
        if (trace->taken_chances[i] >= 0)
            set_odds(function, copy, original, trace->taken_chances[i]);
        note_new_blocks(tracer);
        let_fall(tracer, from, edge);
        from = copy;
        edge = function_block(function, copy)->first_edge + trace->ways[i];
    }
}

typedef struct {
    uint64_t coldness;
    BlockId from;
    uint32_t edge;
} Seed;

typedef VEC(Seed) Seeds;

static int compare_seeds(const void *a, const void *b)
{
    int by_heat = compare_leading_address(a, b);
    return by_heat ? by_heat : compare_numbers(((const Seed *)a)->edge, ((const Seed *)b)->edge);
}

static Seeds find_seeds(PassRun *run, const TracePolicy *policy)
{
    const Function *function = run->function;
    Seeds seeds = {0};
    for (BlockId id = 0; id < function->blocks.count; id++) {
        const Block *block = function_block(function, id);
        uint32_t edge = jumps_directly(block) ? likeliest_edge(function, block) : NO_INDEX;
        const Edge *along = edge == NO_INDEX ? NULL : &function->edges.items[edge];
        if (along && heat_of(run, along->count) > policy->saving_per_byte * LEAST_CHARGE_BYTES &&
            along->count < function_block(function, along->to)->count &&
            policy->may_start(run, edge))
            vec_push(function->arena, &seeds, (Seed){UINT64_MAX - along->count, id, edge});
    }
    vec_sort(&seeds, compare_seeds);
    return seeds;
}

void copy_traces(PassRun *run, const TracePolicy *policy)
{
    Tracer tracer = {run, policy, {0}, {0}};
    Seeds seeds = find_seeds(run, policy);
    if (seeds.count)
        lay_out_on_trial(&tracer);
    VEC_EACH (seed, &seeds) {
        if (tracer.falls_by.items[seed->from] == seed->edge)
            continue;
        Trace trace = choose_trace(&tracer, seed->from, seed->edge);
        if (trace.length)
            copy_trace(&tracer, seed->from, seed->edge, &trace);
    }
}
