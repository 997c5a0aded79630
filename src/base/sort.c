/* sort.c - sorting by address is a tenth of some commands' time with qsort, which calls out for
 * each comparison and copy, and gains nothing from what is in order. */
#include <string.h>

#include "base/vec.h"

enum { WORD = sizeof(uint64_t), SMALL_BYTES = 1024 };

static uint64_t key_of(const uint8_t *record)
{
    uint64_t key;
    memcpy(&key, record, sizeof key);
    return key;
}

/* Merges the sorted runs [left, right) and [right, end) in place. */
__attribute__((always_inline)) static inline void
merge(uint8_t *left, const uint8_t *right, const uint8_t *end, size_t size, uint8_t *spare)
{
    while (key_of(left) <= key_of(right))
        left += size;
    const uint8_t *saved = memcpy(spare, left, (size_t)(right - left));
    const uint8_t *saved_end = saved + (right - left);
    for (; saved < saved_end && right < end; left += size) {
        size_t takes_right = key_of(right) < key_of(saved);
        memcpy(left, takes_right ? right : saved, size);
        right += size & -takes_right;
        saved += size & (takes_right - 1);
    }
    memcpy(left, saved, (size_t)(saved_end - saved));
}

static void merge_sort(uint8_t *records, uint32_t count, size_t size, uint8_t *spare)
{
    uint32_t half = count / 2;
    uint8_t *middle = records + half * size, *end = records + count * size;
    if (half > 1)
        merge_sort(records, half, size, spare);
    if (count - half > 1)
        merge_sort(middle, count - half, size, spare);
    if (key_of(middle - size) <= key_of(middle))
        return;
    if (size == WORD)
        merge(records, middle, end, WORD, spare);
    else if (size == 2 * WORD)
        merge(records, middle, end, 2 * WORD, spare);
    else
        merge(records, middle, end, size, spare);
}

void sort_by_address(void *records, uint32_t count, size_t record_size)
{
    if (count < 2)
        return;
    uint8_t small[SMALL_BYTES];
    uint8_t *large =
        count / 2 * record_size > sizeof small ? heap_resize(NULL, count / 2, record_size) : NULL;
    merge_sort(records, count, record_size, large ? large : small);
    free(large);
}
