/* build: gcc -O2 */
/* A search so short that its jump back is most of a turn. */
#include <stdio.h>
#include <stdlib.h>

enum { SIZE = 4000 };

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
    for (long turn = 1500 * (argc > 1 ? strtol(argv[1], NULL, 10) : 1); turn > 0; turn--)
        sum += find(items, SIZE - 1 - (int)(turn % 8)) - items;
    printf("%ld\n", sum);
}
