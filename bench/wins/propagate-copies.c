/* build: gcc -O2 */
/* with: inline-calls,remove-dead-code,layout,order-functions */
/* Once the calls are inlined, the moves that pass their arguments are most of the work. */
#include <stdio.h>
#include <stdlib.h>

__attribute__((noinline, weak)) long weigh(long a, long b, long c, long d)
{
    return (a + 2 * b) ^ (c + 4 * d);
}

__attribute__((noinline, weak)) long weigh_all(long a, long b, long c, long count)
{
    long sum = 0;
    for (long i = 0; i < count; i++) {
        sum += weigh(a, b, c, i);
        sum += weigh(i, a, b, c);
        sum += weigh(c, i, a, b);
        sum += weigh(b, c, i, a);
    }
    return sum;
}

int main(int argc, char **argv)
{
    long sum = 0;
    for (long turn = 900 * (argc > 1 ? strtol(argv[1], NULL, 10) : 1); turn > 0; turn--)
        sum += weigh_all(turn, sum & 255, argc, 1000);
    printf("%ld\n", sum);
}
