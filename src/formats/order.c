/* order.c - the symbols of the functions that ran, one on a line, in the optimizer's order. */
#include <string.h>

#include "base/string_table.h"
#include "base/text.h"
#include "flow/function_order.h"
#include "formats/export.h"
#include "study/call_sites.h"

/* Nodes are the functions that ran and have a symbol. */
typedef struct {
    const ProfileModule *module;
    uint32_t *node_of; /* by function */
    VEC(const ProfileFunction *) functions;
    VEC(const char *) symbols;
    VEC(GraphEdge) calls;
    AddressVec call_counts;
    IndexVec call_offsets;
    Arena arena;
} CallGraph;

/* Linkers trim each line, take one that starts with # for a comment, and know no escapes. */
static bool fits_a_line(const char *symbol, Arena *arena)
{
    size_t length = strlen(symbol);
    return length > 0 && symbol[0] != '#' && symbol[length - 1] != ' ' &&
           strcmp(display_text(arena, symbol), symbol) == 0;
}

static void add_nodes(CallGraph *graph, const Study *study, uint32_t module)
{
    const ProfileModule *recorded = &study->profile.modules.items[module];
    graph->node_of = arena_indexes(&graph->arena, graph->module->functions.count);
    for (uint32_t i = 0; i < graph->module->functions.count; i++) {
        const ProfileFunction *function = &graph->module->functions.items[i];
        const ProfileFunction *seen = function_with_entry(recorded, function->address);
        if (!function_cost(function) && !(seen && function_cost(seen)))
            continue;
        const char *symbol = study_symbol(study, module, function);
        if (!symbol || !fits_a_line(symbol, &graph->arena))
            continue;
        graph->node_of[i] = graph->functions.count;
        vec_push(&graph->arena, &graph->functions, function);
        vec_push(&graph->arena, &graph->symbols, symbol);
    }
}

static void add_calls(CallGraph *graph, uint32_t caller, Arena *scratch)
{
    const ProfileFunction *function = graph->functions.items[caller];
    ProfiledCalls calls = find_call_sites(function, scratch);
    VEC_EACH (call, &calls) {
        const ProfileFunction *callee = function_with_entry(graph->module, call->target);
        uint32_t node = callee ? graph->node_of[callee - graph->module->functions.items] : NO_INDEX;
        if (node == NO_INDEX || node == caller)
            continue;
        vec_push(&graph->arena, &graph->calls, (GraphEdge){caller, node});
        vec_push(&graph->arena, &graph->call_counts, call->count);
        vec_push(&graph->arena, &graph->call_offsets,
                 (uint32_t)MIN(call->site - function->address, function->size));
    }
    arena_reset(scratch);
}

static const uint32_t *order_nodes(CallGraph *graph)
{
    uint32_t count = graph->functions.count;
    uint32_t *sizes = arena_array(&graph->arena, uint32_t, count);
    uint64_t *heat = arena_array(&graph->arena, uint64_t, count);
    Arena scratch = {0};
    for (uint32_t node = 0; node < count; node++)
        add_calls(graph, node, &scratch);
    arena_free(&scratch);
    /* A sparse profile can miss a function's entry and yet see the calls that lead there. */
    for (uint32_t i = 0; i < graph->calls.count; i++)
        heat[graph->calls.items[i].to] += graph->call_counts.items[i];
    for (uint32_t node = 0; node < count; node++) {
        const ProfileFunction *function = graph->functions.items[node];
        sizes[node] = (uint32_t)MIN(function->size, INT32_MAX);
        heat[node] = MAX(heat[node], MAX(function->calls, function->sample_count));
    }
    WeightedGraph calls = {
        {count, graph->calls.count, graph->calls.items}, sizes, heat, graph->call_counts.items};
    return order_functions(calls, graph->call_offsets.items, &graph->arena);
}

/* Local functions can share a name, which stands for all of them. */
static void write_symbols(CallGraph *graph, FILE *out)
{
    const uint32_t *order = order_nodes(graph);
    StringTable written = {0};
    for (uint32_t i = 0; i < graph->symbols.count; i++)
        if (string_is_new(&written, graph->symbols.items[order[i]], &graph->arena))
            fprintf(out, "%s\n", graph->symbols.items[order[i]]);
}

bool order_write(Study *study, const ExportOptions *options, FILE *out, Error *err)
{
    uint32_t module;
    if (!export_one_module(study, options, &module, err))
        return false;
    const ProfileModule *recorded = &study->profile.modules.items[module];
    const ProfileModule *graphs = study_graphs(study, module, CODE_THAT_RAN);
    CallGraph graph = {.module = graphs ? graphs : recorded};
    add_nodes(&graph, study, module);
    bool has_symbols = graph.symbols.count > 0;
    if (has_symbols)
        write_symbols(&graph, out);
    arena_free(&graph.arena);
    if (has_symbols)
        return true;
    const char *reason =
        arena_printf(&study->arena,
                     "no function that ran in %s has a symbol; name the "
                     "unstripped file with --binary, or its debug file's folder with --debug-dir",
                     recorded->path);
    return export_nothing(study, module, reason, err);
}
