#include <stdlib.h>

typedef struct Table {
    size_t size;
    unsigned items[];
} Table;

static unsigned scale = 1;

Table *table_create(size_t size)
{
    Table *table = malloc(sizeof *table + size * sizeof *table->items);
    if (!table)
        abort();
    table->size = size;
    for (size_t i = 0; i < size; i++)
        table->items[i] = (unsigned)(i * i);
    scale += size > 100;
    return table;
}

size_t table_size(const Table *table)
{
    return table->size;
}

unsigned table_get(const Table *table, size_t index)
{
    if (index >= table->size)
        abort();
    return table->items[index] * scale;
}
