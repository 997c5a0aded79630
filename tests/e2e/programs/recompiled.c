/* Has known counts for a compiler to find in an exported profile. */
#include <stdio.h>
#include <stdlib.h>

#define APART __attribute__((noinline))

volatile int sink;

APART void rare(void)
{
    sink += 3;
}

APART void usual(void)
{
    sink += 5;
}

APART void never(void)
{
    sink += 7;
}

APART void biased(int i)
{
    if (i % 10 == 0)
        rare();
    else
        usual();
    sink++;
}

static inline void choose(int takes_first)
{
    if (takes_first)
        sink += 11;
    else
        puts("");
}

/* The same source is inlined twice, and goes a different way in each. */
APART void mostly_first(int i)
{
    choose(i % 1000 != 0);
    sink++;
}

APART void mostly_second(int i)
{
    choose(i % 4 == 0);
    sink++;
}

APART int often(int i)
{
    return i * 3;
}

APART int seldom(int i)
{
    return i * 5;
}

int (*volatile handlers[])(int) = {often, seldom};

APART void dispatch(int i)
{
    int (*handler)(int) = handlers[i % 20 == 0];
    sink = handler(i);
    sink++;
}

/* The compiler copies the loop's test in front of the loop. */
APART void short_loop(int rounds)
{
    sink = rounds;
    while (sink > 0)
        sink--;
}

#define NOW_AND_THEN(i) ((i) % 50 == 0 ? usual() : (void)0)

APART void one_line(int i)
{
    sink++;
    NOW_AND_THEN(i);
    sink++;
}

static int compare(const void *a, const void *b)
{
    sink++;
    return *(const int *)a - *(const int *)b;
}

int main(int argc, char **argv)
{
    void *(*volatile search)(const void *, const void *, size_t, size_t,
                             int (*)(const void *, const void *)) = bsearch;
    int rounds = atoi(argv[1]);
    for (int i = 0; i < rounds; i++) {
        biased(i);
        mostly_first(i);
        mostly_second(i);
        dispatch(i);
        one_line(i);
        search(&i, &i, 1, sizeof i, compare);
        if (i % 100 == 0)
            short_loop(2);
    }
    if (argc > 2)
        never();
    return 0;
}
