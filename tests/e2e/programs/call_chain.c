/* call_chain ROUNDS [fault] - spends its time in main > outer > middle > inner. With a second
 * argument, inner() faults, on a path that a training run never takes. */
#include <stdio.h>
#include <stdlib.h>

#define SEPARATE __attribute__((noinline, used))

static volatile unsigned sink, faults, *volatile nowhere;

static SEPARATE void inner(unsigned rounds)
{
    for (unsigned i = 0; i < rounds; i++)
        sink = sink * 3 + i;
    if (faults) {
        fflush(stdout);
        *nowhere = 1;
    }
    sink++;
}

static SEPARATE void middle(unsigned rounds)
{
    volatile unsigned frame[40] = {rounds};
    inner(frame[0]);
    sink += frame[1];
}

static SEPARATE void outer(unsigned rounds)
{
    for (unsigned i = 0; i < rounds; i++)
        middle(rounds);
}

int main(int argc, char **argv)
{
    faults = argc > 2;
    outer(argc > 1 ? strtoul(argv[1], NULL, 10) : 0);
    printf("%u\n", sink);
    return 0;
}
