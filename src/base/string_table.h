/* string_table.h - numbers for strings, in the order of first use. A zeroed table is empty. */
#pragma once

#include "base/map.h"
#include "base/vec.h"

typedef struct {
    VEC(const char *) texts; /* not copied */
    IndexMap numbers;        /* by hash */
} StringTable;

uint32_t string_number(StringTable *table, const char *text, Arena *arena);

/* Adds it if it is. */
bool string_is_new(StringTable *table, const char *text, Arena *arena);
