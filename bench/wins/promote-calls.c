/* build: gcc -O2 */
/* with: inline-calls,layout,order-functions */
/* A fold that is nearly always given the same step. */
#include <stdio.h>
#include <stdlib.h>

typedef unsigned long Step(unsigned long total, unsigned long item);

static unsigned long add(unsigned long total, unsigned long item)
{
    return total + item;
}

static unsigned long mix(unsigned long total, unsigned long item)
{
    return total * 31 + item;
}

static Step *volatile const STEPS[] = {add, mix};

__attribute__((noinline)) static unsigned long fold(Step *step, unsigned long count)
{
    unsigned long total = 0;
    for (unsigned long item = 0; item < count; item++)
        total = step(total, item);
    return total;
}

int main(int argc, char **argv)
{
    unsigned long sum = 0;
    for (long round = argc > 1 ? strtol(argv[1], NULL, 10) : 1; round > 0; round--)
        sum += fold(STEPS[0], 1000000) + fold(STEPS[1], 100);
    printf("%lu\n", sum);
}
