/* build: g++ -O2 */
/* with: layout,order-functions,outline-cold */
/* Many counters share an inlined slow path for overflow. Each takes it seldom, so each copy of it
 * has left the cache by the next time. */
#include <cstdio>
#include <cstdlib>
#include <utility>

enum { KINDS = 256, PERIOD = 80, WORDS = 256 };

__attribute__((always_inline)) static inline unsigned long carry(unsigned long value)
{
    unsigned long sum = 0;
#pragma GCC unroll 256
    for (unsigned i = 0; i < WORDS; i++)
        sum += value ^ (0x9e3779b97f4a7c15U * (i + 1));
    return sum;
}

template <int kind>
__attribute__((noinline)) unsigned long count(unsigned long value, unsigned *left)
{
    if (--*left == 0) {
        *left = PERIOD;
        return carry(value);
    }
    return value + kind;
}

template <int... kinds>
static unsigned long count_all(unsigned long seed, std::integer_sequence<int, kinds...>)
{
    static unsigned left[] = {1 + kinds % PERIOD...};
    unsigned long sum = 0;
    ((sum += count<kinds>(seed, &left[kinds])), ...);
    return sum;
}

int main(int argc, char **argv)
{
    unsigned long rounds = argc > 1 ? strtoul(argv[1], nullptr, 10) : 100, sum = 0;
    for (unsigned long i = 0; i < rounds * 1500; i++)
        sum = sum * 31 + count_all(i, std::make_integer_sequence<int, KINDS>());
    printf("%lu\n", sum);
}
