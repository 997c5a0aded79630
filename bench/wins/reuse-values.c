/* build: gcc -O2 */
/* with: inline-calls,remove-dead-code,layout,order-functions */
/* The compiler cannot know that a hash from another file is the same each time. */
#include <stdio.h>
#include <stdlib.h>

enum { BITS = 8 };

static unsigned long counts[1 << BITS], sums[1 << BITS], keys[1 << BITS];

__attribute__((noinline, weak)) unsigned long hash(unsigned long key)
{
    key *= 0x2545f491;
    key ^= key >> 29;
    key *= 0x4f6cdd1d;
    key ^= key >> 32;
    key *= 0x27d4eb2f;
    return key >> (64 - BITS);
}

int main(int argc, char **argv)
{
    unsigned long total = 0;
    for (long key = 400000 * (argc > 1 ? strtol(argv[1], NULL, 10) : 1); key > 0; key--) {
        unsigned long bucket = hash(key);
        counts[hash(key)]++;
        sums[hash(key)] += key;
        keys[hash(key)] = key;
        total += bucket;
    }
    printf("%lu %lu\n", total, counts[1] + sums[2] + keys[3]);
}
