/* Has an inlined line with a known count, a local function, an initializer and a thunk. */
#include <stdlib.h>

static volatile int total;
static void *volatile memory;

static inline void add(int value)
{
    total += value; /* 1000 times */
}

__attribute__((noinline)) static void local_work(int count)
{
    for (int i = 0; i < count; i++)
        add(i);
}

__attribute__((noinline)) static void release(void *pointer)
{
    free(pointer);
}

__attribute__((constructor)) static void prepare(void)
{
    memory = malloc(1);
}

int main(int argc, char **argv)
{
    local_work(argv[0] ? 999 + argc : 0);
    release(memory);
    return 0;
}
