/* build: gcc -O2 */
/* Accessors that the compiler could not see into, as if they were in another file. */
#include <stdio.h>
#include <stdlib.h>

enum { SIZE = 1000 };

typedef struct {
    long size, items[SIZE];
} List;

__attribute__((noinline)) long list_at(const List *list, long index)
{
    if (index >= list->size)
        abort();
    return list->items[index];
}

__attribute__((noinline)) void list_put(List *list, long index, long item)
{
    list->items[index] = item;
}

int main(int argc, char **argv)
{
    static List list = {SIZE, {1}};
    long sum = 0;
    for (long turn = 600 * (argc > 1 ? strtol(argv[1], NULL, 10) : 1); turn > 0; turn--)
        for (long i = 0; i < SIZE; i++) {
            sum += list_at(&list, i);
            list_put(&list, i, turn);
        }
    printf("%ld\n", sum);
}
