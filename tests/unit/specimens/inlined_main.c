/* Nested inlined calls, a cold part, and a large function that a linker can drop. C and C++. */
#include <stdio.h>
#include <stdlib.h>

#include "inlined.h"

int values[64];

/* Once it is dropped, its lines reach from address 0 over the real code. */
int unused(int count)
{
    __asm__ volatile(".skip 4200, 0x90");
    int sum = sum_of_squares(values, count);
    __asm__ volatile(".skip 4200, 0x90");
    return sum;
}

int main(int argc, char **argv)
{
    for (int i = 0; i < 64; i++)
        values[i] = i * argc;
    if (argc > 5) {
        fprintf(stderr, "%s: %d\n", argv[0], sum_of_squares(values + 1, argc));
        abort();
    }
    printf("%d\n", (int)TWICE(argc) + sum_of_squares(values, argc) + other_unit(values, argc));
    return 0;
}
