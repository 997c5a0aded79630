/* hash_tables.h - the extent of the two hash tables of the dynamic symbols. No tag gives it. */
#pragma once

#include "elf/module.h"

enum { HASH_WORD_BYTES = 4 };

typedef struct {
    Bytes bytes;
    uint64_t symbol_count; /* one more than the highest index that it covers */
} HashTable;

/* `tag` is DT_HASH or DT_GNU_HASH. The table is empty if the tag is absent. False if it lies
 * outside the file. */
bool hash_table_read(const Module *module, int64_t tag, HashTable *table);
