#include "base/map.h"

#include <string.h>

enum { FIRST_CAPACITY = 32 };

static MapSlot *find_slot(const IndexMap *map, uint64_t key)
{
    uint32_t mask = map->capacity - 1;
    uint32_t index = (uint32_t)(((key ^ key >> 32) * 0x9e3779b97f4a7c15U) >> 32) & mask;
    while (map->slots[index].value != NO_INDEX && map->slots[index].key != key)
        index = (index + 1) & mask;
    return &map->slots[index];
}

static void grow(Arena *arena, IndexMap *map)
{
    IndexMap old = *map;
    map->capacity = MAX(old.capacity * 4, FIRST_CAPACITY);
    map->slots = arena_reserve(arena, map->capacity, sizeof(MapSlot));
    memset(map->slots, 0xff, map->capacity * sizeof(MapSlot));
    for (uint32_t i = 0; i < old.capacity; i++)
        if (old.slots[i].value != NO_INDEX)
            *find_slot(map, old.slots[i].key) = old.slots[i];
}

uint32_t map_get(const IndexMap *map, uint64_t key)
{
    return map->capacity ? find_slot(map, key)->value : NO_INDEX;
}

void map_put(Arena *arena, IndexMap *map, uint64_t key, uint32_t value)
{
    if (map->count >= map->capacity / 2)
        grow(arena, map);
    MapSlot *slot = find_slot(map, key);
    map->count += slot->value == NO_INDEX;
    *slot = (MapSlot){key, value};
}
