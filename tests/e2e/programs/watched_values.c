/* Each variable's value follows from `turn`, so a debugger's word can be checked at any place. */
#include <stdio.h>

#define APART __attribute__((noinline))

enum { ROUNDS = 3000, RARE = 2 };

static volatile long sink, turn, zero;

static APART long small(long once)
{
    return once * 5 + zero;
}

static APART long large(long once)
{
    return snprintf(NULL, 0, "%ld", once);
}

static APART long inlines(long once, long twice)
{
    long thrice = once + twice;
    long five_times = small(once);
    sink = thrice;
    sink = small(once);
    return five_times + twice;
}

static APART long wrapped(long once, long twice)
{
    long thrice = once + twice + zero;
    sink = thrice;
    if (once % 1000 == RARE)
        sink = large(once);
    sink = twice;
    return once ^ thrice;
}

static APART long loops(long once)
{
    long twice = once * 2 + zero;
    for (int i = 0; i < 40 + zero; i++)
        sink = twice; /* repeated */
    return once;
}

int main(int argc, char **argv)
{
    (void)argv;
    for (long i = 1; i < (argc > 1 ? 4 : ROUNDS); i++) {
        turn = i;
        sink = inlines(turn, turn * 2);
        sink = wrapped(turn, turn * 2);
        sink = loops(turn);
    }
    printf("%ld\n", sink);
    return 0;
}
