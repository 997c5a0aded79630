/* build: gcc -O2 */
/* with: inline-calls,remove-dead-code,layout,order-functions */
/* A careful accessor from another file: once it is inlined, its checks repeat the caller's. */
#include <stdio.h>
#include <stdlib.h>

enum { SIZE = 1000 };

__attribute__((noinline, weak)) int cell(const int *cells, long count, long index)
{
    if (index < 0)
        return -1;
    if (index >= count)
        return -2;
    return cells[index];
}

__attribute__((noinline, weak)) long total(int (*rows)[SIZE], long count, long step)
{
    long sum = 0;
    for (long i = step; i < SIZE; i += step)
        if (i >= 0 && i < count)
            sum += cell(rows[0], count, i) + cell(rows[1], count, i) + cell(rows[2], count, i) +
                   cell(rows[3], count, i);
    return sum;
}

int main(int argc, char **argv)
{
    static int rows[4][SIZE];
    long sum = 0;
    for (long turn = 700 * (argc > 1 ? strtol(argv[1], NULL, 10) : 1); turn > 0; turn--) {
        rows[turn % 4][turn % SIZE] = (int)turn;
        sum += total(rows, SIZE + argc, argc - 1);
    }
    printf("%ld\n", sum);
}
