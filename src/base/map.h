/* map.h - a hash table from 64-bit keys to indexes. A zeroed map is empty; it grows in an arena. */
#pragma once

#include "base/arena.h"

typedef struct {
    uint64_t key;
    uint32_t value; /* NO_INDEX in a free slot */
} MapSlot;

typedef struct {
    MapSlot *slots;
    uint32_t count, capacity;
} IndexMap;

/* NO_INDEX if the key is absent. */
uint32_t map_get(const IndexMap *map, uint64_t key);

/* Adds or replaces. `value` is not NO_INDEX. */
void map_put(Arena *arena, IndexMap *map, uint64_t key, uint32_t value);
