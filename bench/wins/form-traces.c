/* build: gcc -O2 */
/* Both arms of a test are hot, and join just before the loop's end. */
#include <stdio.h>
#include <stdlib.h>

static volatile unsigned long odd, even;

__attribute__((noinline)) void sort_out(unsigned long count)
{
    for (unsigned long item = 0; item < count; item++)
        if (item % 2)
            odd = item;
        else
            even = item * 3;
}

int main(int argc, char **argv)
{
    for (long round = argc > 1 ? strtol(argv[1], NULL, 10) : 1; round > 0; round--)
        sort_out(2000000 + (unsigned long)round);
    printf("%lu\n", odd + even);
}
