/* build: gcc -O2 */
/* The usual append: only its rare path needs registers that survive a call. */
#include <stdio.h>
#include <stdlib.h>

typedef struct {
    long *items;
    size_t count, capacity;
} List;

__attribute__((noinline)) void append(List *list, long a, long b, long c, long d)
{
    if (list->count == list->capacity) {
        list->capacity = 2 * list->capacity + 1;
        long *items = realloc(list->items, list->capacity * sizeof *items);
        if (!items)
            abort();
        list->items = items;
        items[list->count] = a * b - c * d;
    }
    list->items[list->count++] = (a ^ b) + (c ^ d);
}

int main(int argc, char **argv)
{
    static List list;
    long sum = 0;
    for (long turn = 600 * (argc > 1 ? strtol(argv[1], NULL, 10) : 1); turn > 0; turn--) {
        list.count = 0;
        for (long i = 0; i < 1000; i++)
            append(&list, i, turn, sum, 7);
        sum += list.items[500] & 255;
    }
    printf("%ld\n", sum);
}
