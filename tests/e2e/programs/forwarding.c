/* Calls two functions through pointers, in turn. In one, only the last instruction is as long as a
 * jump. */
#include <stdlib.h>

void forward(int unused, void *memory)
{
    (void)unused;
    free(memory);
}

int constant(void)
{
    return 123456;
}

int main(int argc, char **argv)
{
    void (*volatile first)(int, void *) = forward;
    int (*volatile second)(void) = constant;
    for (long left = atol(argv[argc - 1]); left > 0; left--) {
        first(0, NULL);
        second();
    }
    return 0;
}
