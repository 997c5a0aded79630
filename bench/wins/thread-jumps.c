/* build: gcc -O2 */
/* with: inline-calls,remove-dead-code,layout,order-functions */
/* A callee returns a status that its caller tests, though each of its ways out knows which. */
#include <stdio.h>
#include <stdlib.h>

enum { SIZE = 1000 };

static int counts[4];

__attribute__((noinline, weak)) int is_accepted(int value, int limit)
{
    if (value < limit)
        return 1;
    counts[value & 3] = value;
    return 0;
}

int main(int argc, char **argv)
{
    static int values[SIZE];
    long sum = 0;
    for (int i = 0; i < SIZE; i++)
        values[i] = i;
    for (long turn = 900 * (argc > 1 ? strtol(argv[1], NULL, 10) : 1); turn > 0; turn--)
        for (const int *value = values; value < values + SIZE; value++)
            if (is_accepted(*value, 900) && is_accepted(*value, 800) && is_accepted(*value, 700))
                sum += *value;
    printf("%ld %d\n", sum, counts[0]);
}
