/* build: gcc -O2 */
/* Searches of a small table. They could overlap, but a processor follows only one jump back in a
 * cycle. In one long search that would not show: each step waits a cycle for the last anyway. */
#include <stdio.h>
#include <stdlib.h>

enum { SIZE = 24 };

__attribute__((noinline)) const int *find(const int *item, int wanted)
{
    while (*item != wanted)
        item++;
    return item;
}

int main(int argc, char **argv)
{
    static int items[SIZE];
    long sum = 0;
    for (int i = 0; i < SIZE; i++)
        items[i] = i;
    for (long turn = 200000 * (argc > 1 ? strtol(argv[1], NULL, 10) : 1); turn > 0; turn--)
        sum += find(items, SIZE - 1 - (int)(turn % 2)) - items;
    printf("%ld\n", sum);
}
