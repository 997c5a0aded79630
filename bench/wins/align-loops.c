/* build: gcc -O2 */
/* Many short loops. Packed together, some of them straddle two cache lines. */
#include <stdio.h>
#include <stdlib.h>

enum { LENGTH = 1000, SWEEPS = 120 };

static unsigned input[LENGTH], output[LENGTH];

#define FILTER(n)                                                                                  \
    __attribute__((noinline)) static void filter_##n(int length)                                   \
    {                                                                                              \
        output[n] += input[n] * n;                                                                 \
        for (int i = 0; i < length; i++)                                                           \
            output[i] += (input[i] ^ (0x1234 * n)) + 0x4321;                                       \
    }
#define CALL(n) filter_##n(length);
#define EACH_8(step, n)                                                                            \
    step(n##0) step(n##1) step(n##2) step(n##3) step(n##4) step(n##5) step(n##6) step(n##7)
#define EACH(step) EACH_8(step, 1) EACH_8(step, 2) EACH_8(step, 3)

EACH(FILTER)

int main(int argc, char **argv)
{
    int length = LENGTH - argc;
    unsigned long sum = 0;
    for (unsigned i = 0; i < LENGTH; i++)
        input[i] = i * 7919;
    for (long sweep = (argc > 1 ? atol(argv[1]) : 1) * SWEEPS; sweep > 0; sweep--) {
        EACH(CALL)
    }
    for (int i = 0; i < LENGTH; i++)
        sum = sum * 31 + output[i];
    printf("%lu\n", sum);
    return 0;
}
