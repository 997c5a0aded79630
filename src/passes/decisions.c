#include "passes/decisions.h"

/* Each takes linear time. What is left after them stays in the counts as a misfit. */
enum { MAX_SEARCHES = 32 };

void decide_branch(Function *function, BlockId id, uint32_t way, Diversions *diversions)
{
    Block *block = function_block(function, id);
    Edge kept = *block_edge(function, block, way), lost = *block_edge(function, block, !way);
    if (lost.count)
        vec_push(function->arena, diversions, (Diversion){lost.to, kept.to, lost.count});
    block->instruction_count--;
    block_set_end(function, id, END_FALL, 1);
    *block_edge(function, block, 0) = (Edge){kept.to, kept.count + lost.count};
}

typedef struct {
    Function *function;
    uint64_t *surplus; /* by block: arrivals that its count lacks, in two's complement */
    uint32_t *came_from, *came_by, *queue;
} Settler;

static bool is_gain(uint64_t surplus)
{
    return surplus <= INT64_MAX;
}

static uint64_t with_sign(uint64_t amount, bool gains)
{
    return gains ? amount : -amount;
}

/* Hands the block's surplus to its edges, in proportion to their counts. */
static void pass_on(Settler *settler, BlockId id)
{
    Block *block = function_block(settler->function, id);
    bool gains = is_gain(settler->surplus[id]);
    uint64_t amount = gains ? settler->surplus[id] : MIN(-settler->surplus[id], block->count);
    uint64_t total = 0, seen = 0, given = 0;
    settler->surplus[id] = 0;
    block->count += with_sign(amount, gains);
    EACH_SUCCESSOR (edge, settler->function, block)
        total += edge->count;
    amount = gains ? amount : MIN(amount, total);
    EACH_SUCCESSOR (edge, settler->function, block) {
        seen += edge->count;
        uint64_t share = (total ? scaled_count(amount, seen, total) : amount) - given;
        given += share;
        edge->count += with_sign(share, gains);
        settler->surplus[edge->to] += with_sign(share, gains);
    }
}

/* The nearest block with no edges, along those that ran; or NO_INDEX. */
static BlockId find_exit(Settler *settler, BlockId start)
{
    const Function *function = settler->function;
    memset(settler->came_from, 0xff, function->blocks.count * sizeof *settler->came_from);
    settler->queue[0] = settler->came_from[start] = start;
    for (uint32_t i = 0, count = 1; i < count; i++) {
        const Block *block = function_block(function, settler->queue[i]);
        if (block->edge_count == 0)
            return settler->queue[i];
        EACH_SUCCESSOR (edge, function, block)
            if (edge->count && settler->came_from[edge->to] == NO_INDEX) {
                settler->came_from[edge->to] = settler->queue[i];
                settler->came_by[edge->to] = (uint32_t)(edge - function->edges.items);
                settler->queue[count++] = edge->to;
            }
    }
    return NO_INDEX;
}

/* What has come round a loop takes the shortest way out. False if none of it could. */
static bool drain(Settler *settler, BlockId start)
{
    Block *blocks = settler->function->blocks.items;
    Edge *edges = settler->function->edges.items;
    BlockId exit = find_exit(settler, start);
    if (exit == NO_INDEX)
        return false;
    bool gains = is_gain(settler->surplus[start]);
    uint64_t amount =
        gains ? settler->surplus[start] : MIN(-settler->surplus[start], blocks[start].count);
    for (BlockId id = exit; id != start && !gains; id = settler->came_from[id])
        amount = MIN(amount, MIN(blocks[id].count, edges[settler->came_by[id]].count));
    for (BlockId id = exit; id != start; id = settler->came_from[id]) {
        blocks[id].count += with_sign(amount, gains);
        edges[settler->came_by[id]].count += with_sign(amount, gains);
    }
    blocks[start].count += with_sign(amount, gains);
    settler->surplus[start] -= with_sign(amount, gains);
    return amount;
}

/* It takes in the blocks that have lost their last way in. */
static Loops order_from_diversions(const Function *function, const Diversions *diversions)
{
    GraphEdge *edges = arena_reserve(
        function->arena, function->edges.count + 2 * (size_t)diversions->count, sizeof *edges);
    uint32_t count = 0;
    for (BlockId id = 0; id < function->blocks.count; id++)
        EACH_SUCCESSOR (edge, function, function_block(function, id))
            edges[count++] = (GraphEdge){id, edge->to};
    VEC_EACH (diversion, diversions) {
        edges[count++] = (GraphEdge){BLOCK_ENTRY, diversion->from};
        edges[count++] = (GraphEdge){BLOCK_ENTRY, diversion->to};
    }
    return find_loops((Graph){function->blocks.count, count, edges}, function->arena);
}

void settle_diversions(PassRun *run, const Diversions *diversions)
{
    if (diversions->count == 0)
        return;
    Function *function = run->function;
    Arena *arena = function->arena;
    uint32_t count = function->blocks.count, searches = 0;
    Settler settler = {function, arena_array(arena, uint64_t, count), arena_indexes(arena, count),
                       arena_indexes(arena, count), arena_indexes(arena, count)};
    VEC_EACH (diversion, diversions) {
        settler.surplus[diversion->from] -= diversion->count;
        settler.surplus[diversion->to] += diversion->count;
    }
    Loops loops = order_from_diversions(function, diversions);
    for (uint32_t i = 0; i < loops.reached_count; i++)
        pass_on(&settler, loops.order[i]);
    for (BlockId id = 0; id < count; id++) {
        while (settler.surplus[id] && searches++ < MAX_SEARCHES && drain(&settler, id))
            continue;
        run->imported_misfit +=
            (double)with_sign(settler.surplus[id], is_gain(settler.surplus[id]));
    }
}
