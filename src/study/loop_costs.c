/* The graph gets a root that leads to the entry and to each landing pad, so block n is node n + 1.
 * The root's edges come first. */
#include "study/loop_costs.h"

#include "flow/loops.h"
#include "study/call_sites.h"

typedef struct {
    const ProfileFunction *function;
    Graph graph;
    uint64_t *counts; /* of the graph's edges */
    Loops found;
    LoopNest nest;
    Arena *arena;
} Costing;

/* How often each block ran without one of the function's edges leading there. */
static uint64_t *count_arrivals(const ProfileFunction *function, Arena *arena)
{
    uint64_t *arrivals = arena_reserve(arena, function->blocks.count, sizeof *arrivals);
    for (uint32_t id = 0; id < function->blocks.count; id++)
        arrivals[id] = function->blocks.items[id].count;
    VEC_EACH (edge, &function->edges)
        arrivals[edge->to] -= MIN(edge->count, arrivals[edge->to]);
    return arrivals;
}

static void draw_graph(Costing *costing)
{
    const ProfileFunction *function = costing->function;
    size_t room = (size_t)function->blocks.count + function->edges.count;
    GraphEdge *edges = arena_reserve(costing->arena, room, sizeof *edges);
    const uint64_t *arrivals = count_arrivals(function, costing->arena);
    costing->counts = arena_reserve(costing->arena, room, sizeof *costing->counts);
    uint32_t count = 0;
    for (uint32_t id = 0; id < function->blocks.count; id++)
        if (id == 0 || function->blocks.items[id].is_entry) {
            costing->counts[count] = arrivals[id];
            edges[count++] = (GraphEdge){0, id + 1};
        }
    VEC_EACH (edge, &function->edges) {
        costing->counts[count] = edge->count;
        edges[count++] = (GraphEdge){edge->from + 1, edge->to + 1};
    }
    costing->graph = (Graph){function->blocks.count + 1, count, edges};
}

static CostedLoop *loop_around(const Costing *costing, uint32_t node)
{
    uint32_t loop = costing->nest.innermost[node - 1];
    return loop == NO_INDEX ? NULL : &costing->nest.loops.items[loop];
}

/* The order has each header before the other members of its loop. */
static void number_loops(Costing *costing)
{
    LoopNest *nest = &costing->nest;
    for (uint32_t i = 1; i < costing->found.reached_count; i++) {
        uint32_t id = costing->found.order[i] - 1;
        const LoopNode *node = &costing->found.nodes[id + 1];
        uint32_t outer =
            node->enclosing == NO_INDEX ? NO_INDEX : nest->innermost[node->enclosing - 1];
        nest->innermost[id] = node->is_header ? nest->loops.count : outer;
        if (!node->is_header)
            continue;
        uint64_t test = last_instruction(&costing->function->blocks.items[id]);
        vec_push(costing->arena, &nest->loops, (CostedLoop){id, outer, .test = test});
    }
    VEC_EACH (loop, &nest->loops)
        loop->depth = loop->parent == NO_INDEX ? 1 : nest->loops.items[loop->parent].depth + 1;
}

static void add_blocks(Costing *costing, const Evidence *samples)
{
    for (uint32_t id = 0; id < costing->function->blocks.count; id++) {
        const ProfileBlock *block = &costing->function->blocks.items[id];
        CostedLoop *loop = loop_around(costing, id + 1);
        if (!loop)
            continue;
        loop->block_count += block->instruction_count > 0;
        loop->own_cost +=
            samples ? evidence_samples_in(samples,
                                          (AddressRange){block->address, profile_block_end(block)})
                    : block->count * block->instruction_count;
    }
}

/* An edge can enter several loops at once. It adds to the innermost and takes away from the loop
 * around the outermost, so that the sums over inner loops come out right. */
static void add_entering_edge(Costing *costing, uint32_t edge)
{
    const CostedLoop *outermost = loop_around(costing, costing->found.edges[edge].target);
    loop_around(costing, costing->graph.edges[edge].to)->entries += costing->counts[edge];
    if (outermost->parent != NO_INDEX)
        costing->nest.loops.items[outermost->parent].entries -= costing->counts[edge];
}

static void add_edges(Costing *costing)
{
    uint64_t *busiest = arena_array(costing->arena, uint64_t, costing->graph.node_count);
    for (uint32_t edge = 0; edge < costing->graph.edge_count; edge++) {
        const LoopEdge *found = &costing->found.edges[edge];
        if (found->target == NO_INDEX || !costing->found.nodes[found->target].is_header)
            continue;
        if (!found->is_back) {
            add_entering_edge(costing, edge);
            continue;
        }
        CostedLoop *loop = loop_around(costing, found->target);
        const ProfileBlock *from =
            &costing->function->blocks.items[costing->graph.edges[edge].from - 1];
        loop->iterations += costing->counts[edge];
        if (from->end == PROFILE_END_BRANCH && costing->counts[edge] > busiest[found->target]) {
            busiest[found->target] = costing->counts[edge];
            loop->test = last_instruction(from);
        }
    }
}

static void add_inner_loops(LoopNest *nest)
{
    for (uint32_t i = nest->loops.count; i-- > 0;) {
        CostedLoop *loop = &nest->loops.items[i];
        loop->total_cost += loop->own_cost;
        loop->iterations += loop->entries;
        if (loop->parent == NO_INDEX)
            continue;
        CostedLoop *parent = &nest->loops.items[loop->parent];
        parent->total_cost += loop->total_cost;
        parent->block_count += loop->block_count;
        parent->entries += loop->entries;
    }
}

LoopNest cost_loops(const ProfileFunction *function, const Evidence *samples, Arena *arena)
{
    Costing costing = {.function = function, .arena = arena};
    costing.nest.innermost = arena_indexes(arena, function->blocks.count);
    draw_graph(&costing);
    costing.found = find_loops(costing.graph, arena);
    number_loops(&costing);
    if (costing.nest.loops.count > 0) {
        add_blocks(&costing, samples);
        add_edges(&costing);
        add_inner_loops(&costing.nest);
    }
    return costing.nest;
}
