/* build: gcc -O0 */
/* Built for debugging, each statement loads what the one before has just stored. */
#include <stdio.h>
#include <stdlib.h>

static unsigned long scramble(unsigned long state, long count)
{
    for (; count > 0; count--) {
        state = state * 5 + 1;
        state = (state >> 7) ^ state;
        state = state * 9 + 3;
        state = (state >> 11) ^ state;
    }
    return state;
}

int main(int argc, char **argv)
{
    printf("%lu\n", scramble(1, 300000 * (argc > 1 ? strtol(argv[1], NULL, 10) : 1)));
}
