/* build: gcc -O2 */
/* Statistics over the readings that pass a test, which about half do. */
#include <stdio.h>
#include <stdlib.h>

enum { SIZE = 400000 };

static unsigned readings[SIZE];

int main(int argc, char **argv)
{
    unsigned long state = 1;
    for (int i = 0; i < SIZE; i++) {
        state = state * 6364136223846793005 + 1;
        readings[i] = (unsigned)(state >> 56);
    }
    for (long round = argc > 1 ? strtol(argv[1], NULL, 10) : 1; round > 0; round--) {
        unsigned long sum = 0, mixed = 0;
        for (int i = 0; i < SIZE; i++)
            if (readings[i] >= 128) {
                sum += readings[i];
                mixed ^= sum;
            }
        printf("round %ld of %d: %lu %lu %lu\n", round, SIZE, sum, mixed, state);
    }
}
