/* vec.h - growable arrays. A zeroed vector is empty. It grows in the arena that each call names,
 * so a push may move the items: keep indexes, not pointers, across one. */
#pragma once

#include <stdlib.h>

#include "base/arena.h"

#define VEC(type)                                                                                  \
    struct {                                                                                       \
        type *items;                                                                               \
        uint32_t count, capacity;                                                                  \
    }

typedef VEC(uint32_t) IndexVec;
typedef VEC(uint64_t) AddressVec;
typedef VEC(AddressRange) RangeVec;

void *vec_grow(Arena *arena, void *items, uint32_t count, uint32_t *capacity, size_t item_size);

/* The value must not itself push onto `vec`. */
#define vec_push(arena, vec, ...)                                                                  \
    ((vec)->count == (vec)->capacity                                                               \
         ? (void)((vec)->items = vec_grow(arena, (vec)->items, (vec)->count, &(vec)->capacity,     \
                                          sizeof *(vec)->items))                                   \
         : (void)0,                                                                                \
     (vec)->items[(vec)->count] = (__VA_ARGS__), (void)(vec)->count++)

/* Moves the items into `arena`, with no room to spare. */
#define vec_keep(arena, vec)                                                                       \
    ((vec)->capacity = (vec)->count,                                                               \
     (vec)->items = arena_copy(arena, (vec)->items, (vec)->count, sizeof *(vec)->items))

#define vec_pop(vec) ((vec)->items[--(vec)->count])
#define vec_last(vec) ((vec)->items[(vec)->count - 1])

#define vec_sort(vec, compare)                                                                     \
    ((vec)->count > 1 ? qsort((vec)->items, (vec)->count, sizeof *(vec)->items, compare) : (void)0)

/* Declares `item` as a pointer to each item in turn. */
#define VEC_EACH(item, vec)                                                                        \
    for (__typeof__(*(vec)->items) *item = (vec)->items, *item##_end = item + (vec)->count;        \
         item != item##_end; item++)

/* Compares two records that begin with a uint64_t, by that number. */
int compare_leading_address(const void *a, const void *b);

/* A stable sort of such records. Input that is made of a few sorted runs takes a few passes. */
void sort_by_address(void *records, uint32_t count, size_t record_size);

#define vec_sort_by_address(vec) sort_by_address((vec)->items, (vec)->count, sizeof *(vec)->items)

/* In records sorted by their leading uint64_t: the number of records where it is below `key`. */
uint32_t count_below(const void *records, uint32_t count, size_t record_size, uint64_t key);

#define vec_count_below(vec, key) count_below((vec)->items, (vec)->count, sizeof *(vec)->items, key)

/* The same by a uint32_t anywhere in the records; `keys` points to the first one's. */
uint32_t count_below_32(const uint32_t *keys, uint32_t count, size_t record_size, uint32_t key);

#define vec_count_below_by(vec, field, key)                                                        \
    ((vec)->count ? count_below_32(&(vec)->items->field, (vec)->count, sizeof *(vec)->items, key)  \
                  : 0)

/* By a linear search. */
bool indexes_contain(const uint32_t *indexes, uint32_t count, uint32_t index);

void addresses_sort_unique(AddressVec *addresses);
bool addresses_contain(const AddressVec *sorted, uint64_t address);
