/* hash.h - 64-bit keys for an IndexMap. */
#pragma once

#include <string.h>
#include <xxhash.h>

#include "base/common.h"

static inline uint64_t hash_text(const char *text)
{
    return XXH3_64bits(text, strlen(text));
}

#define hash_numbers(...)                                                                          \
    XXH3_64bits((const uint64_t[]){__VA_ARGS__}, sizeof((const uint64_t[]){__VA_ARGS__}))
