/* sort.h - sorting for tables that linkers leave mostly in order. Private to src/elf. */
#pragma once

#include "base/vec.h"

/* A stable sort of records that begin with a uint64_t, by that number. Sorted input takes one
 * pass, and input made of a few sorted runs takes a few. */
void sort_by_address(void *records, uint32_t count, size_t record_size);

#define vec_sort_by_address(vec) sort_by_address((vec)->items, (vec)->count, sizeof *(vec)->items)
