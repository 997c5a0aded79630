#include "formats/call_costs.h"

#include "report/facts.h"

typedef enum { UNSEEN, ON_STACK, FINISHED } Visit;

typedef struct {
    Visit visit;
    uint32_t next_call;
    uint64_t known_calls; /* those that some CostedCall accounts for */
    uint64_t cyclic_calls;
    double inclusive_cost;
} Node;

typedef struct {
    const ProfileModule *module;
    Arena *arena;
    CostedCalls *calls;
    Node *nodes;
    IndexVec stack, callees_first;
} CallGraph;

static void add_call(CallGraph *graph, uint32_t caller, const ProfileBlock *block, uint64_t target,
                     uint64_t count)
{
    const ProfileFunction *callee = target ? function_with_entry(graph->module, target) : NULL;
    if (count == 0 || !callee || callee->reason)
        return;
    uint32_t index = (uint32_t)(callee - graph->module->functions.items);
    vec_push(graph->arena, &graph->calls[caller],
             (CostedCall){.site = last_instruction(block), .count = count, .callee = index});
    graph->nodes[index].known_calls += count;
}

static void collect_calls(CallGraph *graph, uint32_t caller)
{
    const ProfileFunction *function = &graph->module->functions.items[caller];
    const ProfileBlock *blocks = function->blocks.items;
    VEC_EACH (block, &function->blocks) {
        if (block->instruction_count > 0)
            add_call(graph, caller, block, block->callee, block->count);
    }
    /* A branch out of the function goes through a block without instructions. */
    VEC_EACH (edge, &function->edges) {
        if (blocks[edge->from].instruction_count > 0 && blocks[edge->to].instruction_count == 0)
            add_call(graph, caller, &blocks[edge->from], blocks[edge->to].callee, edge->count);
    }
    VEC_EACH (target, &function->targets)
        add_call(graph, caller, &blocks[target->block], target->target, target->count);
}

static void enter(CallGraph *graph, uint32_t function)
{
    if (graph->nodes[function].visit != UNSEEN)
        return;
    graph->nodes[function].visit = ON_STACK;
    vec_push(graph->arena, &graph->stack, function);
}

static void search_from(CallGraph *graph, uint32_t root)
{
    enter(graph, root);
    while (graph->stack.count > 0) {
        uint32_t caller = vec_last(&graph->stack);
        Node *node = &graph->nodes[caller];
        if (node->next_call == graph->calls[caller].count) {
            node->visit = FINISHED;
            graph->stack.count--;
            vec_push(graph->arena, &graph->callees_first, caller);
            continue;
        }
        CostedCall *call = &graph->calls[caller].items[node->next_call++];
        call->closes_cycle = graph->nodes[call->callee].visit == ON_STACK;
        if (call->closes_cycle)
            graph->nodes[call->callee].cyclic_calls += call->count;
        enter(graph, call->callee);
    }
}

static void add_up_cost(CallGraph *graph, uint32_t caller)
{
    const ProfileFunction *functions = graph->module->functions.items;
    double total = (double)functions[caller].instructions_run;
    VEC_EACH (call, &graph->calls[caller]) {
        if (call->closes_cycle)
            continue;
        const Node *callee = &graph->nodes[call->callee];
        uint64_t arrivals = MAX(functions[call->callee].calls, callee->known_calls);
        uint64_t sharers = MAX(arrivals - callee->cyclic_calls, call->count);
        double cost = callee->inclusive_cost * (double)call->count / (double)sharers;
        call->inclusive_cost = (uint64_t)MIN(cost + 0.5, 0x1p63);
        total += cost;
    }
    graph->nodes[caller].inclusive_cost = total;
}

CostedCalls *cost_calls(const ProfileModule *module, Arena *arena)
{
    uint32_t count = module->functions.count;
    CallGraph graph = {.module = module, .arena = arena};
    graph.calls = arena_array(arena, CostedCalls, count);
    graph.nodes = arena_array(arena, Node, count);
    for (uint32_t i = 0; i < count; i++)
        collect_calls(&graph, i);

    /* Starting where control came from outside makes cycles close where the recursion did. */
    for (uint32_t i = 0; i < count; i++)
        if (module->functions.items[i].calls > graph.nodes[i].known_calls)
            search_from(&graph, i);
    for (uint32_t i = 0; i < count; i++)
        search_from(&graph, i);

    VEC_EACH (function, &graph.callees_first)
        add_up_cost(&graph, *function);
    return graph.calls;
}
