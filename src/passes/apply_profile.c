/* apply_profile.c - counts go by address, not by block number, because another version of hone may
 * have cut the same code into other blocks. */
#include "base/map.h"
#include "passes/passes.h"

typedef struct {
    Function *function;
    const ProfileFunction *profile;
    IndexMap block_at;    /* the profile's block, for each instruction that ran */
    uint32_t *first_edge; /* for each of its blocks, and one more */
    IndexMap dispatched;  /* the profile's edge, by dispatch_key */
} Matcher;

static uint64_t dispatch_key(const Matcher *matcher, uint32_t dispatch, uint64_t target)
{
    return (uint64_t)dispatch << 32 | (uint32_t)(target - matcher->profile->address);
}

static void index_profile(Matcher *matcher)
{
    const ProfileFunction *profile = matcher->profile;
    Arena *arena = matcher->function->arena;
    matcher->first_edge = arena_array(arena, uint32_t, profile->blocks.count + 1);
    for (uint32_t id = 0, edge = 0; id < profile->blocks.count; id++) {
        const ProfileBlock *block = &profile->blocks.items[id];
        uint64_t address = block->address;
        for (uint32_t i = 0; i < block->instruction_count && block->count;
             address += block->lengths[i++])
            if (i == 0 || map_get(&matcher->block_at, address) == NO_INDEX)
                map_put(arena, &matcher->block_at, address, id);
        for (; edge < profile->edges.count && profile->edges.items[edge].from == id; edge++)
            if (block->end == PROFILE_END_DISPATCH && profile->edges.items[edge].count)
                map_put(arena, &matcher->dispatched,
                        dispatch_key(matcher, id,
                                     profile->blocks.items[profile->edges.items[edge].to].address),
                        edge);
        matcher->first_edge[id + 1] = edge;
    }
}

static void count_dispatch(Matcher *matcher, const Block *dispatch, uint32_t profiled)
{
    Function *function = matcher->function;
    EACH_SUCCESSOR (edge, function, dispatch) {
        uint64_t key = dispatch_key(matcher, profiled, function_block(function, edge->to)->address);
        uint32_t found = map_get(&matcher->dispatched, key);
        edge->count = found == NO_INDEX ? 0 : matcher->profile->edges.items[found].count;
    }
}

static void count_block(Matcher *matcher, Block *block)
{
    Function *function = matcher->function;
    const ProfileFunction *profile = matcher->profile;
    const Instruction *last = block_last(block);
    uint32_t id = map_get(&matcher->block_at, block->address);
    if (id == NO_INDEX)
        return;
    block->count = profile->blocks.items[id].count;
    if (profile_block_end(&profile->blocks.items[id]) < last->origin + last->shape->length)
        id = map_get(&matcher->block_at, last->origin);
    if (id == NO_INDEX)
        return;

    const ProfileEdge *edges = &profile->edges.items[matcher->first_edge[id]];
    bool same_end =
        profile_block_end(&profile->blocks.items[id]) == last->origin + last->shape->length &&
        matcher->first_edge[id + 1] - matcher->first_edge[id] == block->edge_count;
    for (uint32_t i = 0; i < block->edge_count; i++)
        block_edge(function, block, i)->count =
            same_end ? edges[i].count : block->count / block->edge_count;
    if (same_end && block->end == END_INDIRECT_JUMP) {
        Block *dispatch = function_block(function, block_edge(function, block, 0)->to);
        if (dispatch->count == 0)
            count_dispatch(matcher, dispatch, edges[0].to);
        dispatch->count += edges[0].count;
    }
}

void apply_profile(Function *function, const ProfileFunction *profile)
{
    Matcher matcher = {.function = function, .profile = profile};
    index_profile(&matcher);
    VEC_EACH (block, &function->blocks)
        if (block->instruction_count && block_last(block)->origin)
            count_block(&matcher, block);
    VEC_EACH (edge, &function->edges) {
        Block *target = function_block(function, edge->to);
        if (target->end == END_TAIL_CALL && target->instruction_count == 0)
            target->count += edge->count;
    }
}
