#include "elf/sort.h"

#include <string.h>

typedef struct {
    uint8_t *spare; /* room for half of the records */
    size_t record_size;
} Sorter;

static uint64_t key_of(const uint8_t *record)
{
    return *(const uint64_t *)record;
}

/* Merges the sorted runs [left, right) and [right, end) in place. */
static void merge(const Sorter *sorter, uint8_t *left, const uint8_t *right, const uint8_t *end)
{
    size_t size = sorter->record_size;
    if (key_of(right - size) <= key_of(right))
        return;
    while (key_of(left) <= key_of(right))
        left += size;

    const uint8_t *saved = memcpy(sorter->spare, left, (size_t)(right - left));
    const uint8_t *saved_end = saved + (right - left);
    for (; saved < saved_end && right < end; left += size) {
        bool take_right = key_of(right) < key_of(saved);
        memcpy(left, take_right ? right : saved, size);
        right += take_right ? size : 0;
        saved += take_right ? 0 : size;
    }
    memcpy(left, saved, (size_t)(saved_end - saved));
}

static void merge_sort(const Sorter *sorter, uint8_t *records, uint32_t count)
{
    if (count < 2)
        return;
    uint32_t half = count / 2;
    uint8_t *middle = records + half * sorter->record_size;
    merge_sort(sorter, records, half);
    merge_sort(sorter, middle, count - half);
    merge(sorter, records, middle, records + count * sorter->record_size);
}

void sort_by_address(void *records, uint32_t count, size_t record_size)
{
    Sorter sorter = {heap_resize(NULL, count / 2, record_size), record_size};
    merge_sort(&sorter, records, count);
    free(sorter.spare);
}
