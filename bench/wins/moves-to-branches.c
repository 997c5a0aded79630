/* build: gcc -O2 */
/* A checksum whose sums seldom need reducing. Each turn waits for the test all the same. */
#include <stdio.h>
#include <stdlib.h>

enum { SIZE = 4096, MODULUS = 1000003 };

__attribute__((noinline)) unsigned long checksum(const unsigned char *data, long size,
                                                 unsigned long sum, unsigned long modulus)
{
    for (long i = 0; i < size; i++) {
        sum += data[i];
        if (sum >= modulus)
            sum -= modulus;
    }
    return sum;
}

int main(int argc, char **argv)
{
    static unsigned char data[SIZE];
    unsigned long sum = 0;
    for (int i = 0; i < SIZE; i++)
        data[i] = (unsigned char)(i * i >> 3);
    for (long turn = 400 * (argc > 1 ? strtol(argv[1], NULL, 10) : 1); turn > 0; turn--)
        sum = checksum(data, SIZE, sum, MODULUS);
    printf("%lu\n", sum);
}
