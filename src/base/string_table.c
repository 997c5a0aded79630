#include "base/string_table.h"

#include <string.h>

#include "base/hash.h"

uint32_t string_number(StringTable *table, const char *text, Arena *arena)
{
    uint64_t key = hash_text(text);
    for (uint32_t number; (number = map_get(&table->numbers, key)) != NO_INDEX; key++)
        if (strcmp(table->texts.items[number], text) == 0)
            return number;
    map_put(arena, &table->numbers, key, table->texts.count);
    vec_push(arena, &table->texts, text);
    return table->texts.count - 1;
}

bool string_is_new(StringTable *table, const char *text, Arena *arena)
{
    uint32_t count = table->texts.count;
    return string_number(table, text, arena) == count;
}
