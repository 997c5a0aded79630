#include <string.h>
#include <xxhash.h>

#include "base/hash.h"
#include "base/map.h"
#include "profile/match.h"

/* A block that more functions have says little of which is which. */
enum { MAX_HOLDERS = 8, MIN_VOTES = 2, BLOCKS_PER_VOTE = 8 };

enum { MOST_GROWTH = 3 };

static const ProfileFunction *function_of(const void *match, Side side, uint32_t index)
{
    return &((const ModuleMatch *)match)->modules[side]->functions.items[index];
}

static uint64_t by_name(const void *match, Side side, uint32_t index)
{
    const char *name = function_of(match, side, index)->name;
    return name ? hash_text(name) : 0;
}

/* Compilers add endings such as .isra.0 and .llvm.123, which change from build to build. */
static uint64_t by_stem(const void *match, Side side, uint32_t index)
{
    const char *name = function_of(match, side, index)->name;
    return name ? XXH3_64bits(name, strcspn(name, ".")) : 0;
}

static uint64_t by_hash(const void *match, Side side, uint32_t index)
{
    return function_of(match, side, index)->hash;
}

static uint64_t by_name_and_hash(const void *match, Side side, uint32_t index)
{
    return by_name(match, side, index) ^ by_hash(match, side, index);
}

static uint64_t by_having_no_name(const void *match, Side side, uint32_t index)
{
    return !function_of(match, side, index)->name;
}

ModuleMatch match_functions(const ProfileModule *old, const ProfileModule *new, Arena *arena)
{
    ModuleMatch match = {{old, new},
                         pairing_start(old->functions.count, new->functions.count, arena)};
    pair_by_key(&match.functions, PAIR_UNIQUE, by_name, &match);
    pair_by_key(&match.functions, PAIR_UNIQUE, by_name_and_hash, &match);
    pair_by_key(&match.functions, PAIR_IN_ORDER, by_name, &match);
    pair_by_key(&match.functions, PAIR_UNIQUE, by_stem, &match);
    pair_by_key(&match.functions, PAIR_UNIQUE, by_hash, &match);
    pair_by_key(&match.functions, PAIR_AFTER_ANCHOR, by_hash, &match);
    pair_by_key(&match.functions, PAIR_BEFORE_ANCHOR, by_hash, &match);
    pair_by_key(&match.functions, PAIR_IN_ORDER, by_hash, &match);
    return match;
}

typedef struct {
    ModuleMatch *match;
    IndexMap lists;    /* by fingerprint */
    IndexVec *holders; /* with room for a list for each block */
    uint32_t *votes;   /* for each new function */
    uint32_t *voter;   /* for each list, the last old function that used it */
    IndexVec voted;
} Ballot;

static void list_holders(Ballot *ballot, uint32_t index)
{
    Arena *arena = ballot->match->functions.arena;
    VEC_EACH (block, &function_of(ballot->match, SIDE_NEW, index)->blocks) {
        if (map_get(&ballot->lists, block->fingerprint) == NO_INDEX)
            map_put(arena, &ballot->lists, block->fingerprint, ballot->lists.count);
        IndexVec *holders = &ballot->holders[map_get(&ballot->lists, block->fingerprint)];
        if (holders->count <= MAX_HOLDERS && (!holders->count || vec_last(holders) != index))
            vec_push(arena, holders, index);
    }
}

static void cast_votes(Ballot *ballot, uint32_t index)
{
    VEC_EACH (block, &function_of(ballot->match, SIDE_OLD, index)->blocks) {
        uint32_t list = map_get(&ballot->lists, block->fingerprint);
        if (list == NO_INDEX || ballot->voter[list] == index ||
            ballot->holders[list].count > MAX_HOLDERS)
            continue;
        ballot->voter[list] = index;
        VEC_EACH (holder, &ballot->holders[list])
            if (ballot->votes[*holder]++ == 0)
                vec_push(ballot->match->functions.arena, &ballot->voted, *holder);
    }
}

typedef struct {
    uint64_t rank; /* the most votes come first */
    uint32_t old_index, new_index;
} Proposal;

static int compare_proposals(const void *left, const void *right)
{
    const Proposal *a = left, *b = right;
    if (a->rank != b->rank)
        return compare_numbers(a->rank, b->rank);
    return a->old_index != b->old_index ? compare_numbers(a->old_index, b->old_index)
                                        : compare_numbers(a->new_index, b->new_index);
}

static void pair_by_votes(Ballot *ballot)
{
    Pairing *functions = &ballot->match->functions;
    VEC(Proposal) proposals = {0};
    for (uint32_t i = 0; i < functions->counts[SIDE_OLD]; i++) {
        if (!is_paired(functions, SIDE_OLD, i))
            cast_votes(ballot, i);
        uint32_t needed =
            MAX(MIN_VOTES, function_of(ballot->match, SIDE_OLD, i)->blocks.count / BLOCKS_PER_VOTE);
        while (ballot->voted.count) {
            uint32_t holder = vec_pop(&ballot->voted);
            if (ballot->votes[holder] >= needed)
                vec_push(functions->arena, &proposals,
                         (Proposal){UINT32_MAX - ballot->votes[holder], i, holder});
            ballot->votes[holder] = 0;
        }
    }
    vec_sort(&proposals, compare_proposals);
    VEC_EACH (proposal, &proposals)
        if (!is_paired(functions, SIDE_OLD, proposal->old_index) &&
            !is_paired(functions, SIDE_NEW, proposal->new_index))
            pair(functions, proposal->old_index, proposal->new_index);
}

static uint32_t free_callee(const ModuleMatch *match, Side side, const ProfileBlock *block)
{
    const ProfileFunction *callee = function_with_entry(match->modules[side], block->callee);
    uint32_t index = callee ? (uint32_t)(callee - match->modules[side]->functions.items) : NO_INDEX;
    return callee && !is_paired(&match->functions, side, index) ? index : NO_INDEX;
}

static bool has_free_callee(const ModuleMatch *match, const ProfileFunction *old)
{
    VEC_EACH (block, &old->blocks)
        if (free_callee(match, SIDE_OLD, block) != NO_INDEX)
            return true;
    return false;
}

bool match_needs_graph(const ModuleMatch *match, uint32_t new_index)
{
    uint32_t old_index = match->functions.partners[SIDE_NEW][new_index];
    return old_index == NO_INDEX || has_free_callee(match, function_of(match, SIDE_OLD, old_index));
}

static bool may_be_same(const ProfileFunction *old, const ProfileFunction *new)
{
    return !(old->name && new->name) &&
           MAX(old->size, new->size) / MOST_GROWTH <= MIN(old->size, new->size);
}

static void pair_callees(ModuleMatch *match, uint32_t index, IndexVec *work, Arena *scratch)
{
    const ProfileFunction *old = function_of(match, SIDE_OLD, index);
    const ProfileFunction *new =
        function_of(match, SIDE_NEW, match->functions.partners[SIDE_OLD][index]);
    if (!new->blocks.count || !has_free_callee(match, old))
        return;
    Pairing blocks = match_blocks(match, old, new, scratch);
    for (uint32_t id = 0; id < old->blocks.count; id++) {
        if (!is_paired(&blocks, SIDE_OLD, id))
            continue;
        uint32_t was = free_callee(match, SIDE_OLD, &old->blocks.items[id]);
        uint32_t is =
            free_callee(match, SIDE_NEW, &new->blocks.items[blocks.partners[SIDE_OLD][id]]);
        if (was != NO_INDEX && is != NO_INDEX &&
            may_be_same(function_of(match, SIDE_OLD, was), function_of(match, SIDE_NEW, is))) {
            pair(&match->functions, was, is);
            vec_push(match->functions.arena, work, was);
        }
    }
}

/* What the same call leads to is likely the same function. */
static void pair_by_calls(ModuleMatch *match)
{
    Arena scratch = {0};
    IndexVec work = {0};
    for (uint32_t i = 0; i < match->functions.counts[SIDE_OLD]; i++)
        if (is_paired(&match->functions, SIDE_OLD, i))
            vec_push(match->functions.arena, &work, i);
    for (uint32_t i = 0; i < work.count; i++) {
        pair_callees(match, work.items[i], &work, &scratch);
        arena_reset(&scratch);
    }
    arena_free(&scratch);
}

void match_changed_functions(ModuleMatch *match)
{
    Pairing *functions = &match->functions;
    Ballot ballot = {match,
                     .votes = arena_array(functions->arena, uint32_t, functions->counts[SIDE_NEW])};
    size_t block_count = 0;
    VEC_EACH (function, &match->modules[SIDE_NEW]->functions)
        block_count += function->blocks.count;
    ballot.holders = arena_array(functions->arena, IndexVec, block_count);
    for (uint32_t i = 0; i < functions->counts[SIDE_NEW]; i++)
        if (!is_paired(functions, SIDE_NEW, i))
            list_holders(&ballot, i);
    ballot.voter = arena_indexes(functions->arena, ballot.lists.count);
    pair_by_votes(&ballot);
    pair_by_calls(match);
    pair_by_key(functions, PAIR_AFTER_ANCHOR, by_having_no_name, match);
}

const ProfileFunction *matched_function(const ModuleMatch *match, const ProfileFunction *old)
{
    const ProfileFunction *first = match->modules[SIDE_OLD]->functions.items;
    uint32_t index = old ? match->functions.partners[SIDE_OLD][old - first] : NO_INDEX;
    return index == NO_INDEX ? NULL : function_of(match, SIDE_NEW, index);
}

uint64_t matched_entry(const ModuleMatch *match, uint64_t entry)
{
    const ProfileFunction *new =
        matched_function(match, function_with_entry(match->modules[SIDE_OLD], entry));
    return new ? new->address : 0;
}
