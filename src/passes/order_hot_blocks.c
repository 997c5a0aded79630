/* order_hot_blocks.c - orders the blocks that ran, and moves the rest out of line as they were. */
#include "flow/block_order.h"
#include "passes/passes.h"
#include "x86/encode.h"

/* Blocks end at calls, but a straight run of them is never worth parting, so it is one node. So
 * is a trace. */
typedef struct {
    Function *function;
    bool *is_hot;
    BlockId *follower; /* the next block in the same run, or NO_INDEX */
    uint32_t *node_of;
    IndexVec heads, sizes;
    AddressVec counts;
} Runs;

/* A bare tail call becomes a part of the jumps that lead to it, and a dispatch has no code. */
static bool takes_space(const Function *function, const Block *block)
{
    return block->end != END_DISPATCH &&
           (block->end != END_TAIL_CALL || block_copied_size(function, block));
}

static void find_hot_blocks(Runs *runs)
{
    const Function *function = runs->function;
    VEC_EACH (id, &function->order) {
        const Block *block = function_block(function, *id);
        runs->is_hot[*id] = *id == BLOCK_ENTRY || (block->count && takes_space(function, block));
    }
}

/* Its only edge, or that by which its trace goes on; or NULL. */
static const Edge *way_on(const Function *function, const Block *block)
{
    const Edge *way = NULL;
    EACH_SUCCESSOR (edge, function, block) {
        uint8_t role = function_block(function, edge->to)->trace_role;
        bool goes_on = block->edge_count == 1 ? role != TRACE_HEAD
                                              : block->end == END_BRANCH && role == TRACE_TAIL;
        if (goes_on && (!way || edge->count > way->count))
            way = edge;
    }
    return way;
}

/* The block after an inlined call is also reached from the callee's rare paths. */
static bool returns_to_trace(const Function *function, const Block *block, const Edge *edge)
{
    const Block *next = function_block(function, edge->to);
    return block->is_inlined && block->trace_role && !next->is_inlined &&
           next->trace_role == TRACE_TAIL;
}

static bool *link_runs(Runs *runs)
{
    const Function *function = runs->function;
    uint32_t *arrivals = arena_array(function->arena, uint32_t, function->blocks.count);
    bool *follows = arena_array(function->arena, bool, function->blocks.count);
    arrivals[BLOCK_ENTRY] = 2;
    VEC_EACH (edge, &function->edges)
        arrivals[edge->to] += edge->count > 0;
    VEC_EACH (id, &function->order) {
        const Block *block = function_block(function, *id);
        const Edge *edge = way_on(function, block);
        if (runs->is_hot[*id] && edge && edge->count && runs->is_hot[edge->to] &&
            !follows[edge->to] &&
            (arrivals[edge->to] == 1 || returns_to_trace(function, block, edge))) {
            runs->follower[*id] = edge->to;
            follows[edge->to] = true;
        }
    }
    return follows;
}

static void add_run(Runs *runs, BlockId head)
{
    const Function *function = runs->function;
    uint32_t size = 0;
    for (BlockId id = head; id != NO_INDEX; id = runs->follower[id]) {
        const Block *block = function_block(function, id);
        runs->node_of[id] = runs->heads.count;
        size +=
            block_copied_size(function, block) + (block->end == END_BRANCH ? BRANCH_BYTES / 2 : 0);
    }
    vec_push(function->arena, &runs->heads, head);
    vec_push(function->arena, &runs->sizes, size);
    vec_push(function->arena, &runs->counts, function_block(function, head)->count);
}

static WeightedGraph graph_of_runs(const Runs *runs)
{
    const Function *function = runs->function;
    VEC(GraphEdge) edges = {0};
    AddressVec counts = {0};
    VEC_EACH (id, &function->order) {
        if (runs->node_of[*id] == NO_INDEX || runs->follower[*id] != NO_INDEX)
            continue;
        EACH_SUCCESSOR (edge, function, function_block(function, *id))
            if (edge->count && runs->node_of[edge->to] != NO_INDEX) {
                vec_push(function->arena, &edges,
                         (GraphEdge){runs->node_of[*id], runs->node_of[edge->to]});
                vec_push(function->arena, &counts, edge->count);
            }
    }
    return (WeightedGraph){{runs->heads.count, edges.count, edges.items},
                           runs->sizes.items,
                           runs->counts.items,
                           counts.items};
}

void order_hot_blocks(Function *function)
{
    Arena *arena = function->arena;
    uint32_t count = function->blocks.count;
    Runs runs = {.function = function,
                 .is_hot = arena_array(arena, bool, count),
                 .follower = arena_indexes(arena, count),
                 .node_of = arena_indexes(arena, count)};
    find_hot_blocks(&runs);
    const bool *follows = link_runs(&runs);
    VEC_EACH (id, &function->order)
        if (runs.is_hot[*id] && !follows[*id])
            add_run(&runs, *id);

    const uint32_t *nodes = order_blocks(graph_of_runs(&runs), arena);
    IndexVec order = {0};
    for (uint32_t i = 0; i < runs.heads.count; i++)
        for (BlockId id = runs.heads.items[nodes[i]]; id != NO_INDEX; id = runs.follower[id])
            vec_push(arena, &order, id);
    function->cold_start = order.count;
    VEC_EACH (id, &function->order)
        if (runs.node_of[*id] == NO_INDEX)
            vec_push(arena, &order, *id);
    function->order = order;
}
