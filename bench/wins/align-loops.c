/* build: gcc -O2 */
/* Searches whose turn takes one cycle if one fetch brings all of it. Packed together, some of them
 * straddle two cache lines, and need two fetches. */
#include <stdio.h>
#include <stdlib.h>

enum { LENGTH = 1000, SWEEPS = 180, KIND_MASK = 0xffff00, KIND_SHIFT = 8 };

static unsigned tags[LENGTH];

#define FIND(kind)                                                                                 \
    __attribute__((noinline)) static long find_##kind(const unsigned *start)                       \
    {                                                                                              \
        const unsigned *tag = start;                                                               \
        while ((*tag & KIND_MASK) != kind << KIND_SHIFT)                                           \
            tag++;                                                                                 \
        return tag - start;                                                                        \
    }
#define CALL(kind) sum += find_##kind(tags + sweep % 8);
#define EACH_8(step, n)                                                                            \
    step(n##0) step(n##1) step(n##2) step(n##3) step(n##4) step(n##5) step(n##6) step(n##7)
#define EACH(step) EACH_8(step, 97) EACH_8(step, 98) EACH_8(step, 99)

EACH(FIND)

int main(int argc, char **argv)
{
    long sum = 0;
    for (unsigned i = 0; i < LENGTH; i++)
        tags[i] = i << KIND_SHIFT | i % 7;
    for (long sweep = (argc > 1 ? atol(argv[1]) : 1) * SWEEPS; sweep > 0; sweep--) {
        EACH(CALL)
    }
    printf("%ld\n", sum);
    return 0;
}
