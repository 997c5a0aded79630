/* pairing.h - pairs the items of an old list with those of a new one, a rule at a time. */
#pragma once

#include "base/vec.h"

typedef enum { SIDE_OLD, SIDE_NEW, SIDE_COUNT } Side;

typedef struct {
    uint32_t counts[SIDE_COUNT];
    uint32_t *partners[SIDE_COUNT]; /* NO_INDEX for an item that has none yet */
    Arena *arena;
} Pairing;

typedef enum {
    PAIR_UNIQUE,       /* where each list has one free item with the key */
    PAIR_AFTER_ANCHOR, /* where each has as many, between the same pair and the next; in order */
    PAIR_BEFORE_ANCHOR,
    PAIR_IN_ORDER,   /* where each has as many */
    PAIR_FIRST_ONES, /* in order, until either has no more */
} PairRule;

/* An item whose key is 0 is left out. */
typedef uint64_t PairKey(const void *context, Side side, uint32_t index);

Pairing pairing_start(uint32_t old_count, uint32_t new_count, Arena *arena);
void pair_by_key(Pairing *pairing, PairRule rule, PairKey *key, const void *context);

static inline void pair(Pairing *pairing, uint32_t old_index, uint32_t new_index)
{
    pairing->partners[SIDE_OLD][old_index] = new_index;
    pairing->partners[SIDE_NEW][new_index] = old_index;
}

static inline bool is_paired(const Pairing *pairing, Side side, uint32_t index)
{
    return pairing->partners[side][index] != NO_INDEX;
}

/* The same number for both items of a pair; NO_INDEX for a free one. */
static inline uint32_t pair_number(const Pairing *pairing, Side side, uint32_t index)
{
    return side == SIDE_NEW || !is_paired(pairing, side, index) ? pairing->partners[side][index]
                                                                : index;
}
