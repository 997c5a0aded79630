/* build: gcc -O2 */
/* An interpreter that is one switch in a loop. */
#include <stdio.h>
#include <stdlib.h>

enum { ADD, SHIFT, FLIP, SWAP, SCALE, LOOP, END };

__attribute__((noinline)) unsigned long run(const unsigned char *program, long turns)
{
    unsigned long a = 1, b = 2, old;
    for (const unsigned char *next = program;;)
        switch (*next++) {
        case ADD:
            a += b;
            break;
        case SHIFT:
            b ^= a >> 7;
            break;
        case FLIP:
            a = ~a;
            break;
        case SWAP:
            old = a, a = b, b = old;
            break;
        case SCALE:
            b *= 5;
            break;
        case LOOP:
            next = --turns ? program : next;
            break;
        default:
            return a + b;
        }
}

int main(int argc, char **argv)
{
    static const unsigned char program[] = {ADD, SHIFT, FLIP, SWAP, SCALE, LOOP, END};
    printf("%lu\n", run(program, 200000 * (argc > 1 ? strtol(argv[1], NULL, 10) : 1)));
}
