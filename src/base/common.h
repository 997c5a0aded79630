/* common.h - the standard types and the few macros that every file uses. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define PRINTF_LIKE(text, first) __attribute__((format(printf, text, first)))

#define NO_INDEX UINT32_MAX

enum { PAGE_BYTES = 4096 };

typedef struct {
    uint64_t start, end; /* end is excluded */
} AddressRange;

static inline bool range_contains(AddressRange range, uint64_t address)
{
    return address >= range.start && address < range.end;
}

/* `alignment` is a power of two. */
static inline uint64_t align_up(uint64_t value, uint64_t alignment)
{
    return (value + alignment - 1) & ~(alignment - 1);
}

/* The three-way comparison that qsort wants. */
static inline int compare_numbers(uint64_t a, uint64_t b)
{
    return (a > b) - (a < b);
}
