/* build: gcc -O2 */
/* with: inline-calls,remove-dead-code,layout,order-functions */
/* An inlined predicate makes a truth value of the flags, and its caller makes flags of that. */
#include <stdio.h>
#include <stdlib.h>

enum { SIZE = 1000 };

__attribute__((noinline, weak)) int is_less(long a, long b)
{
    return a < b;
}

__attribute__((noinline, weak)) long sorted_length(const long *values)
{
    const long *next = values;
    while (is_less(next[0], next[1]) && is_less(next[1], next[2]) && is_less(next[2], next[3]))
        next += 3;
    return next - values;
}

int main(int argc, char **argv)
{
    static long values[SIZE + 3];
    long sum = 0;
    for (int i = 0; i < SIZE; i++)
        values[i] = i;
    for (long turn = 3000 * (argc > 1 ? strtol(argv[1], NULL, 10) : 1); turn > 0; turn--) {
        values[0] = -turn;
        sum += sorted_length(values);
    }
    printf("%ld\n", sum);
}
