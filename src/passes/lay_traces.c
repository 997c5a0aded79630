/* lay_traces.c - tail duplication. A trace's head is the function's own block, so all that led
 * there enters the trace, the side exits of other traces too. Its other blocks are copies. */
#include "code/reshape.h"
#include "passes/passes.h"
#include "passes/wishes.h"

/* Of a trace whose copies have consecutive numbers. */
typedef struct {
    const TracePlan *plan;
    BlockId first;
} Tail;

/* The head's edge stays for now, since another trace may yet copy the head. */
static Tail copy_tail(Function *function, const TracePlan *plan)
{
    Tail tail = {plan, function->blocks.count};
    uint32_t shift = 0; /* from the edges of the last block to those of its copy */
    VEC_EACH (edge, &plan->edges) {
        Edge way = function->edges.items[*edge + shift];
        BlockId copy = function_copy_block(function, way.to, way.count);
        if (shift)
            function->edges.items[*edge + shift].to = copy;
        function_block(function, copy)->trace_role = TRACE_TAIL;
        shift = function_block(function, copy)->first_edge -
                function_block(function, way.to)->first_edge;
    }
    return tail;
}

static void join_tail(Function *function, Tail tail)
{
    function_block(function, tail.plan->head)->trace_role = TRACE_HEAD;
    if (tail.plan->edges.count)
        function->edges.items[tail.plan->edges.items[0]].to = tail.first;
}

static void order_traces(Function *function, const Tail *tails, bool is_whole)
{
    IndexVec order = {0}, cold = {0};
    for (uint32_t i = 0; i < function->order.count; i++) {
        BlockId id = function->order.items[i];
        const TracePlan *plan = tails[id].plan;
        if (plan || id == BLOCK_ENTRY || (is_whole && i < function->cold_start))
            vec_push(function->arena, &order, id);
        else
            vec_push(function->arena, &cold, id);
        for (uint32_t j = 0; plan && j < plan->edges.count; j++)
            vec_push(function->arena, &order, tails[id].first + j);
    }
    function->cold_start = order.count;
    VEC_EACH (id, &cold)
        vec_push(function->arena, &order, *id);
    function->order = order;
}

/* Runs then appear at heads and vanish at side exits, as at calls that throw. */
static void forget_other_counts(Function *function)
{
    VEC_EACH (block, &function->blocks) {
        if (block->trace_role || !block->instruction_count)
            continue;
        block->count = 0;
        EACH_SUCCESSOR (edge, function, block)
            edge->count = 0;
    }
}

/* Even one that was never seen to run. */
static void make_traces_hot(Function *function)
{
    VEC_EACH (block, &function->blocks) {
        if (!block->trace_role)
            continue;
        block->count = MAX(block->count, 1);
        EACH_SUCCESSOR (edge, function, block)
            if (function_block(function, edge->to)->trace_role == TRACE_TAIL)
                edge->count = MAX(edge->count, 1);
    }
}

void lay_traces(Function *function, const Wish *wish)
{
    if (!wish->traces.count)
        return;
    Tail *tails = arena_array(function->arena, Tail, function->blocks.count); /* by head */
    VEC_EACH (plan, &wish->traces)
        tails[plan->head] = copy_tail(function, plan);
    VEC_EACH (plan, &wish->traces)
        join_tail(function, tails[plan->head]);
    order_traces(function, tails, wish->is_whole);
    function_tidy(function);
    even_out_counts(function); /* One trace may have taken runs from the head of another. */
    if (!wish->is_whole)
        forget_other_counts(function);
    make_traces_hot(function);
}
