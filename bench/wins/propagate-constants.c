/* build: gcc -O2 */
/* with: inline-calls,remove-dead-code,layout,order-functions */
/* A general routine for bit fields, whose callers all know the field. */
#include <stdio.h>
#include <stdlib.h>

__attribute__((noinline, weak)) unsigned long field(unsigned long word, int first, int width)
{
    return word >> first & ((1UL << width) - 1);
}

int main(int argc, char **argv)
{
    unsigned long sum = 0;
    for (long word = 600000 * (argc > 1 ? strtol(argv[1], NULL, 10) : 1); word > 0; word--)
        sum += field(word, 2, 5) + field(word, 7, 3) + field(word, 10, 6) + field(word, 16, 4);
    printf("%lu\n", sum);
}
