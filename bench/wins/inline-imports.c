/* build: gcc -O2 */
/* with: bind-imports,layout,order-functions */
/* live */
/* Sums a library's opaque table through its accessors. */
#include <stdio.h>
#include <stdlib.h>

typedef struct Table Table;

Table *table_create(size_t size);
size_t table_size(const Table *table);
unsigned table_get(const Table *table, size_t index);

enum { SIZE = 4000, SUMS = 100 };

int main(int argc, char **argv)
{
    long rounds = argc > 1 ? strtol(argv[1], NULL, 10) : 1;
    const Table *table = table_create(SIZE);
    unsigned long checksum = 0;
    for (long sum = 0; sum < rounds * SUMS; sum++)
        for (size_t i = 0; i < table_size(table); i++)
            checksum += table_get(table, i) ^ (unsigned long)sum;
    printf("%lu\n", checksum);
    return 0;
}
