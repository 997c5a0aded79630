/* Lines with known counts, for the exports. Tests find them by their comments. */
#include <stdio.h>
#include <stdlib.h>

static volatile int sink;

static inline int scale(int value)
{
    return value * sink + 3; /* inlined */
}

__attribute__((noinline)) void never_called(void)
{
    puts("never"); /* idle */
}

__attribute__((noinline)) void tenth(int value)
{
    sink += value & 1; /* tenth */
}

__attribute__((noinline)) int pick(int value)
{
    switch (value % 7) {
    case 0:
        return sink + 11;
    case 1:
        return sink * 5;
    case 2:
        return sink ^ 9;
    case 3:
        return sink - 70;
    case 4:
        return sink << 2;
    case 5:
        return sink / 3;
    default:
        return 1;
    }
}

__attribute__((noinline)) unsigned step(int value)
{
    int early = value * 77 + 5; /* sunk */
    if (value % 10 == 0)        /* test */
        tenth(value);
    if (sink < 0)
        printf("%d\n", early); /* missed */
    return (unsigned)scale(value) + (unsigned)pick(value);
}

int main(int argc, char **argv)
{
    unsigned total = 0;
    int rounds = argc > 1 ? atoi(argv[1]) : 1000;
    for (int i = 0; i < rounds; i++)
        total += step(i); /* loop */
    if (argc > 5)
        never_called();
    printf("%u\n", total);
    return 0;
}
