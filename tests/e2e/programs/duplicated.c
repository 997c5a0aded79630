/* Has few lines, and the compiler makes several copies of most. */
#include <stdlib.h>

static int fibonacci(int n)
{
    return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
}

__attribute__((noinline)) int step(int kind, int value)
{
    if (kind == 0)
        return rand() % 2;
    while (kind--)
        value = value / 3 + rand() % 5;
    return value;
}

int main(int argc, char **argv)
{
    int value = fibonacci(18 + argc);
    for (int i = atoi(argv[1]); i > 0; i--)
        value = step(i % 3, value);
    return value < 0;
}
