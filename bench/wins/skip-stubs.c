/* build: gcc -O2 -fno-builtin */
/* A loop around a library function that does little. */
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
    long sum = 0;
    for (long round = argc > 1 ? strtol(argv[1], NULL, 10) : 1; round > 0; round--)
        for (long i = 0; i < 400000; i++)
            sum += labs(i - round) + abs((int)(i ^ round));
    printf("%ld\n", sum);
}
