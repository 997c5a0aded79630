/* Loops, branches and calls whose counts are known. Tests find lines by their comments. */
#include <stdlib.h>

#define APART __attribute__((noinline))

volatile int rows = 10, columns = 40, sink;

static inline __attribute__((always_inline)) void note(int value)
{
    sink = value * 3; /* inlined "<b>\ */
}

APART void rare(int value)
{
    sink = value;
}

APART void common(int value)
{
    sink = -value;
}

APART void forward(int value)
{
    common(value + 1);
}

APART void idle(void)
{
    sink = 7; /* never */
}

void (*volatile handlers[])(int) = {rare, common, common, common};

APART void grid(void)
{
    int row = 0;
    do {
        int column = 0;
        do {
            note(column); /* inlining */
            if (column % 8 == 0)
                forward(column); /* sometimes */
            handlers[column % 4](row);
        } while (++column < columns); /* inner */
        sink = rand();
    } while (++row < rows); /* outer */
}

int main(int argc, char **argv)
{
    if (argc > 1)
        rows = (int)strtol(argv[1], NULL, 10);
    grid();
    return 0;
}
