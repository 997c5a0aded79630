#include "base/vec.h"

#include <string.h>

enum { FIRST_CAPACITY = 8 };

void *vec_grow(Arena *arena, void *items, uint32_t count, uint32_t *capacity, size_t item_size)
{
    /* Past 2^32 items, ask for an impossible size so that the arena reports it. */
    size_t wanted = count > UINT32_MAX / 2 ? SIZE_MAX : MAX((size_t)count * 2, FIRST_CAPACITY);
    void *grown = arena_reserve(arena, wanted, item_size);
    *capacity = (uint32_t)wanted;
    return count ? memcpy(grown, items, count * item_size) : grown;
}

int compare_leading_address(const void *a, const void *b)
{
    return compare_numbers(*(const uint64_t *)a, *(const uint64_t *)b);
}

static inline uint32_t search(const void *keys, size_t key_size, uint32_t count, size_t record_size,
                              uint64_t key)
{
    uint32_t low = 0;
    while (count > 0) {
        uint32_t half = count / 2;
        uint64_t own = 0; /* of a record that may be packed */
        memcpy(&own, (const char *)keys + (low + half) * record_size, key_size);
        bool below = own < key;
        low = below ? low + half + 1 : low;
        count = below ? count - half - 1 : half;
    }
    return low;
}

uint32_t count_below(const void *records, uint32_t count, size_t record_size, uint64_t key)
{
    return search(records, sizeof key, count, record_size, key);
}

uint32_t count_below_32(const uint32_t *keys, uint32_t count, size_t record_size, uint32_t key)
{
    return search(keys, sizeof key, count, record_size, key);
}

bool indexes_contain(const uint32_t *indexes, uint32_t count, uint32_t index)
{
    while (count-- > 0)
        if (indexes[count] == index)
            return true;
    return false;
}

void addresses_sort_unique(AddressVec *addresses)
{
    vec_sort_by_address(addresses);
    uint32_t kept = 0;
    for (uint32_t i = 0; i < addresses->count; i++)
        if (kept == 0 || addresses->items[i] != addresses->items[kept - 1])
            addresses->items[kept++] = addresses->items[i];
    addresses->count = kept;
}

bool addresses_contain(const AddressVec *sorted, uint64_t address)
{
    uint32_t index = vec_count_below(sorted, address);
    return index < sorted->count && sorted->items[index] == address;
}
