/* build: gcc -O2 */
/* A function that returns at once for most items, and has real work for the others. */
#include <stdio.h>
#include <stdlib.h>

static unsigned long totals[16];

__attribute__((noinline)) void count(unsigned long item)
{
    totals[item >> 3 & 15] += item;
}

__attribute__((noinline)) void visit(unsigned long item)
{
    if (item % 8)
        return;
    count(item);
    totals[0]++;
}

int main(int argc, char **argv)
{
    for (long round = argc > 1 ? strtol(argv[1], NULL, 10) : 1; round > 0; round--)
        for (unsigned long item = 0; item < 1000000; item++)
            visit(item);
    printf("%lu\n", totals[0] + totals[7]);
}
