/* build: gcc -O2 */
/* with: inline-calls,layout,order-functions */
/* A callee gives two results, and this caller wants only the cheap one. */
#include <stdio.h>
#include <stdlib.h>

typedef struct {
    unsigned long bucket, check;
} Place;

__attribute__((noinline, weak)) Place locate(unsigned long key)
{
    unsigned long check = key * 0x2545f491;
    check = (check ^ check >> 29) * 0x4f6cdd1d;
    check = (check ^ check >> 32) * 0x27d4eb2f;
    return (Place){key & 1023, check};
}

int main(int argc, char **argv)
{
    unsigned long sum = 0;
    for (long key = 600000 * (argc > 1 ? strtol(argv[1], NULL, 10) : 1); key > 0; key--)
        sum += locate(key).bucket + locate(key + 5).bucket + locate(3 * key).bucket;
    printf("%lu\n", sum);
}
