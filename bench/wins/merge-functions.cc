/* build: g++ -O2 -fno-ipa-icf */
/* A template has one instance for each of many types, and all have the same code. Together they do
 * not fit in the instruction cache. */
#include <cstdio>
#include <cstdlib>
#include <utility>

template <int kind> struct Key {
    unsigned long words[24];
};

template <int kind> __attribute__((noinline)) unsigned long hash(const Key<kind> &key)
{
    unsigned long sum = 0;
#pragma GCC unroll 24
    for (int i = 0; i < 24; i++)
        sum += key.words[i] ^ (0x9e3779b97f4a7c15U * (i + 1));
    return sum;
}

template <int kind> static unsigned long hash_one(unsigned long seed)
{
    static Key<kind> key;
    key.words[0] = seed;
    return hash(key);
}

template <int... kinds>
static unsigned long hash_all(unsigned long seed, std::integer_sequence<int, kinds...>)
{
    unsigned long sum = 0;
    ((sum += hash_one<kinds>(seed)), ...);
    return sum;
}

int main(int argc, char **argv)
{
    unsigned long rounds = argc > 1 ? strtoul(argv[1], nullptr, 10) : 100, sum = 0;
    for (unsigned long i = 0; i < rounds * 500; i++)
        sum = sum * 31 + hash_all(i, std::make_integer_sequence<int, 160>());
    printf("%lu\n", sum);
}
