/* counts.h - arithmetic on counts. It stops at MAX_COUNT and never wraps, and so stays associative.
 */
#pragma once

#include "base/common.h"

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
