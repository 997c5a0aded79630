#include "rewrite/waves.h"

#include <assert.h>

#include "flow/loops.h"
#include "passes/heads.h"

typedef struct {
    const Program *program;
    const ProfileFunction *const *profiles;
    const ModuleView *view;
    uint32_t *node_of;
    VEC(GraphEdge) calls;
    Arena *arena;
} CallGraph;

static void add_call(CallGraph *graph, uint32_t caller, uint64_t address, uint64_t count)
{
    const Region *callee = address && count ? program_entry_at(graph->program, address) : NULL;
    uint32_t node = callee ? graph->node_of[region_number(graph->program, callee)] : NO_INDEX;
    if (node != NO_INDEX && may_want_head(graph->view, count, callee->end - callee->start))
        vec_push(graph->arena, &graph->calls, (GraphEdge){caller, node});
}

/* Node 0 stands for the outside, and calls all the others. */
static Graph find_calls(CallGraph *graph, const IndexVec *functions)
{
    for (uint32_t node = 1; node <= functions->count; node++)
        graph->node_of[functions->items[node - 1]] = node;
    for (uint32_t node = 1; node <= functions->count; node++) {
        const ProfileFunction *profile = graph->profiles[functions->items[node - 1]];
        vec_push(graph->arena, &graph->calls, (GraphEdge){0, node});
        VEC_EACH (block, &profile->blocks)
            add_call(graph, node, block->callee, block->count);
        VEC_EACH (target, &profile->targets)
            add_call(graph, node, target->target, target->count);
    }
    return (Graph){functions->count + 1, graph->calls.count, graph->calls.items};
}

Waves plan_waves(const Program *program, const IndexVec *functions,
                 const ProfileFunction *const *profiles, const ModuleView *view, bool *is_wanted,
                 Arena *arena)
{
    if (!functions->count)
        return (Waves){0};
    CallGraph calls = {program, profiles, view, arena_indexes(arena, program->regions.count),
                       {0},     arena};
    Graph graph = find_calls(&calls, functions);
    Loops loops = find_loops(graph, arena);
    uint32_t *wave_of = arena_indexes(arena, graph.node_count);
    Waves waves = {0};
    for (uint32_t i = loops.reached_count - 1; i > 0; i--) {
        uint32_t node = loops.order[i], wave = 0;
        EACH_EDGE_OUT (edge, &loops, node) {
            uint32_t callee = graph.edges[edge].to;
            if (wave_of[callee] != NO_INDEX) {
                wave = MAX(wave, wave_of[callee] + 1);
                is_wanted[functions->items[callee - 1]] = true;
            }
        }
        wave_of[node] = wave;
        if (wave == waves.count)
            vec_push(arena, &waves, (IndexVec){0});
    }
    assert(waves.count); /* The last node in the order has no callee with a wave. */
    for (uint32_t node = 1; node < graph.node_count; node++)
        vec_push(arena, &waves.items[wave_of[node]], functions->items[node - 1]);
    return waves;
}
