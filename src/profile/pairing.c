#include "profile/pairing.h"

typedef struct {
    uint64_t key;
    uint32_t anchor, side, index;
} Candidate;

typedef VEC(Candidate) Candidates;

Pairing pairing_start(uint32_t old_count, uint32_t new_count, Arena *arena)
{
    return (Pairing){{old_count, new_count},
                     {arena_indexes(arena, old_count), arena_indexes(arena, new_count)},
                     arena};
}

static int compare_keys(const Candidate *a, const Candidate *b)
{
    return a->key != b->key ? compare_numbers(a->key, b->key)
                            : compare_numbers(a->anchor, b->anchor);
}

static int compare_candidates(const void *left, const void *right)
{
    const Candidate *a = left, *b = right;
    int order = compare_keys(a, b);
    if (order == 0)
        order = compare_numbers(a->side, b->side);
    return order ? order : compare_numbers(a->index, b->index);
}

static Candidates list_candidates(const Pairing *pairing, PairRule rule, PairKey *key,
                                  const void *context)
{
    Candidates candidates = {0};
    for (Side side = SIDE_OLD; side < SIDE_COUNT; side++)
        for (uint32_t i = 0, anchor = NO_INDEX; i < pairing->counts[side]; i++) {
            uint32_t index = rule == PAIR_BEFORE_ANCHOR ? pairing->counts[side] - 1 - i : i;
            uint64_t value = is_paired(pairing, side, index) ? 0 : key(context, side, index);
            if (value)
                vec_push(pairing->arena, &candidates, (Candidate){value, anchor, side, index});
            if (is_paired(pairing, side, index) &&
                (rule == PAIR_AFTER_ANCHOR || rule == PAIR_BEFORE_ANCHOR))
                anchor = pair_number(pairing, side, index);
        }
    vec_sort(&candidates, compare_candidates);
    return candidates;
}

void pair_by_key(Pairing *pairing, PairRule rule, PairKey *key, const void *context)
{
    Candidates candidates = list_candidates(pairing, rule, key, context);
    const Candidate *items = candidates.items;
    for (uint32_t start = 0, end = 0; start < candidates.count; start = end) {
        uint32_t olds = 0;
        for (; end < candidates.count && compare_keys(&items[start], &items[end]) == 0; end++)
            olds += items[end].side == SIDE_OLD;
        uint32_t news = end - start - olds;
        if (rule == PAIR_FIRST_ONES || (news == olds && (olds == 1 || rule != PAIR_UNIQUE)))
            for (uint32_t i = start; i < start + MIN(olds, news); i++)
                pair(pairing, items[i].index, items[i + olds].index);
    }
}
