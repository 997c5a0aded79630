#include "formats/call_costs.h"

#include "study/call_sites.h"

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

static void collect_calls(CallGraph *graph, uint32_t caller, Arena *scratch)
{
    const ProfileModule *module = graph->module;
    ProfiledCalls calls = find_call_sites(&module->functions.items[caller], scratch);
    VEC_EACH (call, &calls) {
        const ProfileFunction *callee =
            call->target ? function_with_entry(module, call->target) : NULL;
        if (!callee || callee->reason)
            continue;
        uint32_t index = (uint32_t)(callee - module->functions.items);
        vec_push(graph->arena, &graph->calls[caller],
                 (CostedCall){.site = call->site, .count = call->count, .callee = index});
        graph->nodes[index].known_calls += call->count;
    }
    arena_reset(scratch);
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
    Arena scratch = {0};
    for (uint32_t i = 0; i < count; i++)
        collect_calls(&graph, i, &scratch);
    arena_free(&scratch);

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
