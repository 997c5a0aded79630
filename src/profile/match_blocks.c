/* match_blocks.c - blocks that nothing else looks like are paired first. They then tell their
 * neighbours apart, in the graph and in the layout. */
#include "profile/match.h"

/* Beyond this, the neighbours of a block are left to the other rules. */
enum { MAX_NEIGHBOURS = 16 };

typedef enum { FORWARD, BACKWARD, DIRECTION_COUNT } Direction;

typedef struct {
    const ProfileFunction *functions[SIDE_COUNT];
    uint64_t *callees[SIDE_COUNT]; /* by block: 1 plus the number of a pair of functions, or 0 */
    IndexVec *neighbours[SIDE_COUNT][DIRECTION_COUNT];
    Pairing blocks;
} Matcher;

static const ProfileBlock *block_of(const Matcher *matcher, Side side, uint32_t id)
{
    return &matcher->functions[side]->blocks.items[id];
}

static uint64_t by_end(const void *matcher, Side side, uint32_t id)
{
    uint8_t end = block_of(matcher, side, id)->end;
    return 1 + (end == PROFILE_END_JUMP ? PROFILE_END_FALL : end);
}

static uint64_t by_callee(const void *context, Side side, uint32_t id)
{
    return ((const Matcher *)context)->callees[side][id];
}

static uint64_t by_operations(const void *matcher, Side side, uint32_t id)
{
    return by_callee(matcher, side, id) << 24 ^ by_end(matcher, side, id) << 16 ^
           (block_of(matcher, side, id)->fingerprint & FINGERPRINT_OPERATIONS);
}

static uint64_t by_instructions(const void *matcher, Side side, uint32_t id)
{
    return by_operations(matcher, side, id) << 16 ^ block_of(matcher, side, id)->fingerprint >> 16;
}

static void study_side(Matcher *matcher, const ModuleMatch *match, Side side)
{
    const ProfileFunction *function = matcher->functions[side];
    Arena *arena = matcher->blocks.arena;
    uint32_t count = function->blocks.count;
    matcher->callees[side] = arena_array(arena, uint64_t, count);
    for (uint32_t id = 0; id < count; id++) {
        const ProfileModule *module = match->modules[side];
        const ProfileFunction *callee =
            function_with_entry(module, function->blocks.items[id].callee);
        uint32_t index = callee ? (uint32_t)(callee - module->functions.items) : NO_INDEX;
        matcher->callees[side][id] = callee ? pair_number(&match->functions, side, index) + 1U : 0;
    }
    IndexVec *forward = matcher->neighbours[side][FORWARD] = arena_array(arena, IndexVec, count);
    IndexVec *backward = matcher->neighbours[side][BACKWARD] = arena_array(arena, IndexVec, count);
    VEC_EACH (edge, &function->edges) {
        vec_push(arena, &forward[edge->from], edge->to);
        vec_push(arena, &backward[edge->to], edge->from);
    }
}

static uint32_t only_free_one(const Matcher *matcher, Side side, const IndexVec *blocks,
                              PairKey *key, uint64_t value)
{
    uint32_t found = NO_INDEX;
    VEC_EACH (id, blocks) {
        if (*id == found || is_paired(&matcher->blocks, side, *id) ||
            key(matcher, side, *id) != value)
            continue;
        if (found != NO_INDEX)
            return NO_INDEX;
        found = *id;
    }
    return found;
}

static void pair_neighbours(Matcher *matcher, uint32_t id, Direction direction, PairKey *key,
                            IndexVec *work)
{
    const IndexVec *olds = &matcher->neighbours[SIDE_OLD][direction][id];
    const IndexVec *news =
        &matcher->neighbours[SIDE_NEW][direction][matcher->blocks.partners[SIDE_OLD][id]];
    if (MAX(olds->count, news->count) > MAX_NEIGHBOURS)
        return;
    VEC_EACH (old_id, olds) {
        uint64_t value = key(matcher, SIDE_OLD, *old_id);
        uint32_t new_id = only_free_one(matcher, SIDE_NEW, news, key, value);
        if (value && new_id != NO_INDEX &&
            only_free_one(matcher, SIDE_OLD, olds, key, value) == *old_id) {
            pair(&matcher->blocks, *old_id, new_id);
            vec_push(matcher->blocks.arena, work, *old_id);
        }
    }
}

static void spread(Matcher *matcher, PairKey *key)
{
    IndexVec work = {0};
    for (uint32_t id = 0; id < matcher->blocks.counts[SIDE_OLD]; id++)
        if (is_paired(&matcher->blocks, SIDE_OLD, id))
            vec_push(matcher->blocks.arena, &work, id);
    for (uint32_t i = 0; i < work.count; i++)
        for (Direction direction = FORWARD; direction < DIRECTION_COUNT; direction++)
            pair_neighbours(matcher, work.items[i], direction, key, &work);
}

/* Two arms that differ only in what they call may have changed places. */
static bool look_alike(const ModuleMatch *match, const ProfileBlock *old, const ProfileBlock *new,
                       uint32_t fingerprint_mask)
{
    uint64_t callee = matched_entry(match, old->callee);
    return old->end == new->end && (!callee || callee == new->callee) &&
           !((old->fingerprint ^ new->fingerprint) & fingerprint_mask);
}

static bool have_same_shape(const ModuleMatch *match, const ProfileFunction *old,
                            const ProfileFunction *new)
{
    bool same = old->blocks.count == new->blocks.count && old->edges.count == new->edges.count;
    uint32_t mask = old->hash == new->hash ? 0 : FINGERPRINT_OPERATIONS;
    for (uint32_t i = 0; same && i < old->blocks.count; i++)
        same = look_alike(match, &old->blocks.items[i], &new->blocks.items[i], mask);
    for (uint32_t i = 0; same && i < old->edges.count; i++)
        same = old->edges.items[i].from == new->edges.items[i].from &&
               old->edges.items[i].to == new->edges.items[i].to;
    return same;
}

Pairing match_blocks(const ModuleMatch *match, const ProfileFunction *old,
                     const ProfileFunction *new, Arena *arena)
{
    Matcher matcher = {{old, new},
                       .blocks = pairing_start(old->blocks.count, new->blocks.count, arena)};
    if (have_same_shape(match, old, new)) {
        for (uint32_t id = 0; id < old->blocks.count; id++)
            pair(&matcher.blocks, id, id);
        return matcher.blocks;
    }
    study_side(&matcher, match, SIDE_OLD);
    study_side(&matcher, match, SIDE_NEW);
    pair(&matcher.blocks, 0, 0);
    PairKey *const keys[] = {by_instructions, by_operations, by_callee};
    for (size_t i = 0; i < COUNT(keys); i++) {
        spread(&matcher, keys[i]);
        pair_by_key(&matcher.blocks, PAIR_UNIQUE, keys[i], &matcher);
        spread(&matcher, keys[i]);
        pair_by_key(&matcher.blocks, PAIR_AFTER_ANCHOR, keys[i], &matcher);
        pair_by_key(&matcher.blocks, PAIR_BEFORE_ANCHOR, keys[i], &matcher);
    }
    spread(&matcher, by_end);
    return matcher.blocks;
}
