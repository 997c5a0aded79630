/* build: g++ -O2 */
/* Many small accessors each fill a table on first use. That code runs once, but spreads the code
 * that runs all the time over many cache lines. */
#include <cstdio>
#include <cstdlib>
#include <utility>

enum { KINDS = 880, ENTRIES = 16 };

static volatile unsigned tables[KINDS][ENTRIES];
static bool is_filled[KINDS];

template <int kind> __attribute__((noinline)) unsigned look_up(unsigned index)
{
    if (!is_filled[kind]) {
#pragma GCC unroll 16
        for (unsigned i = 0; i < ENTRIES; i++)
            tables[kind][i] = i * 2654435761U + kind;
        is_filled[kind] = true;
    }
    return tables[kind][kind % ENTRIES] + index;
}

template <int... kinds>
static unsigned look_up_all(unsigned sum, std::integer_sequence<int, kinds...>)
{
    ((sum = look_up<kinds>(sum)), ...);
    return sum;
}

int main(int argc, char **argv)
{
    unsigned rounds = argc > 1 ? (unsigned)strtoul(argv[1], nullptr, 10) : 100, sum = 0;
    for (unsigned i = 0; i < rounds * 600; i++)
        sum = look_up_all(sum * 31, std::make_integer_sequence<int, KINDS>());
    printf("%u\n", sum);
}
