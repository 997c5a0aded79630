/* build: gcc -O2 -fno-crossjumping */
/* A threaded interpreter that trusts its opcodes, which are whole words. */
#include <stdio.h>
#include <stdlib.h>

enum { ADD, SHIFT, FLIP, SCALE, LOOP };

__attribute__((noinline)) unsigned long run(const unsigned *program, long turns)
{
    static const void *const handlers[] = {&&add, &&shift, &&flip, &&scale, &&loop};
    const unsigned *next = program;
    unsigned long a = 1, b = 2;
add:
    a += b;
    goto *handlers[*next++];
shift:
    b ^= a >> 7;
    goto *handlers[*next++];
flip:
    a = ~a + 3;
    goto *handlers[*next++];
scale:
    b *= 5;
    goto *handlers[*next++];
loop:
    if (--turns == 0)
        return a + b;
    next = program;
    goto *handlers[*next++];
}

int main(int argc, char **argv)
{
    static unsigned program[] = {SHIFT, FLIP, ADD, SCALE, LOOP};
    printf("%lu\n", run(program, 200000 * (argc > 1 ? strtol(argv[1], NULL, 10) : 1)));
}
