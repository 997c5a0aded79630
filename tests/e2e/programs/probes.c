/* Fires USDT probes: at a function's very entry, in a hot loop, and on a path that runs only when
 * there is an argument. */
#include <stdio.h>
#include <sys/sdt.h>

static __attribute__((noinline, used)) long square(long value)
{
    DTRACE_PROBE1(test, entry, value);
    return value * value + value / 3;
}

int main(int argc, char **argv)
{
    (void)argv;
    long sum = 0;
    for (long i = 0; i < 5; i++) {
        sum += square(i);
        DTRACE_PROBE1(test, loop, sum);
        if (argc > 1) {
            puts("rare");
            DTRACE_PROBE1(test, rare, i);
        }
    }
    printf("%ld\n", sum);
    return 0;
}
