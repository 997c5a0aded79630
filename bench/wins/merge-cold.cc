/* build: g++ -O2 */
/* with: layout,order-functions,outline-cold */
/* Many counters have the same slow path inlined. Each takes it seldom, so each copy of it has left
 * the cache by the next time. */
#include <cstdio>
#include <cstdlib>
#include <utility>

enum { KINDS = 512, PERIOD = 128 };

#define TERM(n) +(value ^ 0x9e3779b97f4a7c15U * ((n) + 1))
#define TERMS_2(n) TERM(2 * (n)) TERM(2 * (n) + 1)
#define TERMS_8(n) TERMS_2(4 * (n)) TERMS_2(4 * (n) + 1) TERMS_2(4 * (n) + 2) TERMS_2(4 * (n) + 3)

template <int kind> __attribute__((noinline)) unsigned long count(unsigned long value)
{
    if (value % PERIOD == kind % PERIOD)
        return TERMS_8(0) TERMS_8(1) TERMS_8(2) TERMS_8(3) TERMS_8(4) TERMS_8(5);
    return value + kind;
}

template <int... kinds>
static unsigned long count_all(unsigned long seed, std::integer_sequence<int, kinds...>)
{
    unsigned long sum = 0;
    ((sum += count<kinds>(seed)), ...);
    return sum;
}

int main(int argc, char **argv)
{
    unsigned long rounds = argc > 1 ? strtoul(argv[1], nullptr, 10) : 100, sum = 0;
    for (unsigned long i = 0; i < rounds * 1280; i++)
        sum = sum * 31 + count_all(i, std::make_integer_sequence<int, KINDS>());
    printf("%lu\n", sum);
}
