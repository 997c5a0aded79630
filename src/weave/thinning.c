#include "weave/thinning.h"

#include <math.h>

#include "code/liveness.h"
#include "flow/spanning_tree.h"
#include "passes/counter_code.h"

enum { FEWEST_BLOCKS = 3, SETTLED = 0 /* the node where nothing is owed */ };

/* In additions. */
static const float EDGE_COST = 0.01F;

/* An arc for each block, from its start to its end, and then one for each edge. */
typedef struct {
    const Function *function;
    Graph graph;
    GraphEdge *arcs;
    float *costs;
    BlockId *sources; /* of the edges */
    const int64_t *amounts;
} Model;

static bool is_block_count(const Insertion *insertion)
{
    return insertion->action == ACTION_COUNT && insertion->condition == NO_INDEX &&
           insertion->site.kind == SITE_BEFORE && insertion->site.instruction == 0;
}

static const Insertion *first_count(const InsertionVec *insertions)
{
    VEC_EACH (insertion, insertions)
        if (is_block_count(insertion))
            return insertion;
    return NULL;
}

static bool counts_like(const Insertion *insertion, const Insertion *first)
{
    return is_block_count(insertion) && insertion->count.first == first->count.first &&
           insertion->count.is_modules == first->count.is_modules;
}

static bool has_own_code(const Block *block)
{
    return block->instruction_count && block_last(block)->origin;
}

/* A routine in the engine could read the counter halfway. */
int64_t *find_block_amounts(const Function *function, const InsertionVec *insertions)
{
    const Insertion *first = first_count(insertions);
    if (!first || function->blocks.count < FEWEST_BLOCKS)
        return NULL;
    int64_t *amounts = arena_array(function->arena, int64_t, function->blocks.count);
    VEC_EACH (insertion, insertions) {
        if (insertion->action == ACTION_ENGINE_CALL)
            return NULL;
        if (counts_like(insertion, first))
            amounts[insertion->site.block] += insertion->count.amount;
    }
    uint64_t total = 0;
    for (BlockId id = 0; id < function->blocks.count; id++) {
        if (has_own_code(function_block(function, id)) && !amounts[id])
            return NULL;
        total += (uint64_t)llabs(amounts[id]);
    }
    return total <= INT32_MAX / 2 ? amounts : NULL;
}

static uint32_t start_node(const Function *function, BlockId id)
{
    const Block *block = function_block(function, id);
    return id == BLOCK_ENTRY || block->is_landing_pad || !has_own_code(block) ? SETTLED
                                                                              : 2 * id + 1;
}

static uint32_t end_node(const Function *function, BlockId id)
{
    const Block *block = function_block(function, id);
    bool stays = block_ends_plainly(block);
    return stays && !block->may_leave ? 2 * id + 2 : SETTLED;
}

static float cost_of(const Liveness *liveness, BlockId at, uint64_t count, float extra)
{
    return (float)(count + 1) *
           ((liveness->at_start[at] & ARITHMETIC_FLAGS ? SAVED_FLAGS_COST : 1) + extra);
}

static void add_arcs(Model *model, const Liveness *liveness, BlockId id)
{
    const Function *function = model->function;
    const Block *block = function_block(function, id);
    model->arcs[id] = (GraphEdge){start_node(function, id), end_node(function, id)};
    model->costs[id] = cost_of(liveness, id, block->count, 0);
    for (uint32_t i = 0; i < block->edge_count; i++) {
        const Edge *edge = block_edge(function, block, i);
        uint32_t arc = function->blocks.count + block->first_edge + i;
        bool jumps = block->end == END_BRANCH && i == EDGE_TAKEN;
        model->sources[block->first_edge + i] = id;
        model->arcs[arc] = (GraphEdge){end_node(function, id), start_node(function, edge->to)};
        model->costs[arc] =
            block->end == END_DISPATCH
                ? INFINITY
                : cost_of(liveness, edge->to, edge->count, jumps ? ADDED_JUMP_COST : EDGE_COST);
    }
}

static Model model_of(const Function *function, const int64_t *amounts)
{
    Arena *arena = function->arena;
    uint32_t count = function->blocks.count + function->edges.count;
    GraphEdge *arcs = arena_array(arena, GraphEdge, count);
    Model model = {function,
                   {2 * function->blocks.count + 1, count, arcs},
                   arcs,
                   arena_array(arena, float, count),
                   arena_array(arena, BlockId, function->edges.count),
                   amounts};
    Liveness liveness = liveness_compute(function, LIVENESS_SAFE);
    for (BlockId id = 0; id < function->blocks.count; id++)
        add_arcs(&model, &liveness, id);
    return model;
}

static int64_t amount_on(const Model *model, uint32_t arc)
{
    return arc < model->function->blocks.count ? model->amounts[arc] : 0;
}

/* What has been earned but not yet added, at each node. An arc's ends are 2 * arc and one more. */
static int64_t *find_debts(const Model *model, const bool *in_tree)
{
    Arena *arena = model->function->arena;
    Graph graph = model->graph;
    uint32_t *first = arena_indexes(arena, graph.node_count);
    uint32_t *next = arena_reserve(arena, 2 * (size_t)graph.edge_count, sizeof *next);
    for (uint32_t end = 0; end < 2 * graph.edge_count; end++)
        if (in_tree[end / 2]) {
            uint32_t node = end % 2 ? graph.edges[end / 2].to : graph.edges[end / 2].from;
            next[end] = first[node];
            first[node] = end;
        }
    int64_t *debts = arena_array(arena, int64_t, graph.node_count);
    IndexVec pending = {0};
    vec_push(arena, &pending, SETTLED);
    while (pending.count) {
        uint32_t node = vec_pop(&pending), end = first[node];
        for (first[node] = NO_INDEX; end != NO_INDEX; end = next[end]) {
            uint32_t other = end % 2 ? graph.edges[end / 2].from : graph.edges[end / 2].to;
            if (first[other] == NO_INDEX)
                continue;
            debts[other] = debts[node] + (end % 2 ? -1 : 1) * amount_on(model, end / 2);
            vec_push(arena, &pending, other);
        }
    }
    return debts;
}

static InsertionSite site_of(const Model *model, uint32_t arc)
{
    const Function *function = model->function;
    if (arc < function->blocks.count)
        return (InsertionSite){SITE_BEFORE, arc, 0, 0};
    uint32_t edge = arc - function->blocks.count;
    BlockId source = model->sources[edge];
    return (InsertionSite){SITE_EDGE, source,
                           function_block(function, source)->instruction_count - 1, edge};
}

static InsertionVec without_counts(Arena *arena, const InsertionVec *insertions,
                                   const Insertion *first)
{
    InsertionVec kept = {arena_reserve(arena, insertions->count, sizeof(Insertion)), 0,
                         insertions->count};
    uint32_t *numbers = arena_reserve(arena, insertions->count, sizeof *numbers);
    for (uint32_t i = 0; i < insertions->count; i++) {
        Insertion insertion = insertions->items[i];
        numbers[i] = kept.count;
        if (insertion.condition != NO_INDEX)
            insertion.condition = numbers[insertion.condition];
        if (!counts_like(&insertion, first))
            vec_push(arena, &kept, insertion);
    }
    return kept;
}

InsertionVec thin_counts(const Function *function, const InsertionVec *insertions,
                         const int64_t *amounts)
{
    Insertion count = *first_count(insertions);
    InsertionVec thinned = without_counts(function->arena, insertions, &count);
    Model model = model_of(function, amounts);
    const int64_t *debts =
        find_debts(&model, maximum_spanning_tree(model.graph, model.costs, function->arena));
    for (uint32_t arc = 0; arc < model.graph.edge_count; arc++) {
        GraphEdge ends = model.arcs[arc];
        count.count.amount = (int32_t)(debts[ends.from] + amount_on(&model, arc) - debts[ends.to]);
        if (count.count.amount) {
            count.site = site_of(&model, arc);
            vec_push(function->arena, &thinned, count);
        }
    }
    return thinned;
}
