/* counts.h - arithmetic on counts. It stops at MAX_COUNT and never wraps, and so stays associative.
 */
#pragma once

#include "base/vec.h"

/* Flows and JSON numbers are signed. */
#define MAX_COUNT ((uint64_t)INT64_MAX)

static inline uint64_t count_sum(uint64_t a, uint64_t b)
{
    uint64_t sum;
    return __builtin_add_overflow(a, b, &sum) || sum > MAX_COUNT ? MAX_COUNT : sum;
}

/* The nearest whole number, but what ran stays above zero. */
static inline uint64_t count_quotient(uint64_t count, uint64_t divisor)
{
    return MAX((count + divisor / 2) / divisor, (uint64_t)(count != 0));
}

static inline uint64_t count_product(uint64_t a, uint64_t b)
{
    uint64_t product;
    return __builtin_mul_overflow(a, b, &product) || product > MAX_COUNT ? MAX_COUNT : product;
}

/* Sorts a vector of items that have a `count`, and adds up those that compare equal. */
#define MERGE_EQUAL(vec, compare)                                                                  \
    do {                                                                                           \
        vec_sort(vec, compare);                                                                    \
        uint32_t kept = 0;                                                                         \
        VEC_EACH (item, vec)                                                                       \
            if (kept > 0 && compare(&(vec)->items[kept - 1], item) == 0)                           \
                (vec)->items[kept - 1].count =                                                     \
                    count_sum((vec)->items[kept - 1].count, item->count);                          \
            else                                                                                   \
                (vec)->items[kept++] = *item;                                                      \
        (vec)->count = kept;                                                                       \
    } while (0)
