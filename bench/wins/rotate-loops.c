/* build: gcc -Os */
/* Short loops, which a compiler that saves space tests at the top. */
#include <stdio.h>
#include <stdlib.h>

__attribute__((noinline)) unsigned long total_length(const char *words)
{
    unsigned long total = 0;
    while (*words) {
        while (*words > ' ')
            total += (unsigned char)*words++;
        while (*words == ' ')
            words++;
    }
    return total;
}

int main(int argc, char **argv)
{
    static const char *volatile text = "a b c of to a I is a x y z in a b c d";
    unsigned long sum = 0;
    for (long turn = 40000 * (argc > 1 ? strtol(argv[1], NULL, 10) : 1); turn > 0; turn--)
        sum += total_length(text);
    printf("%lu\n", sum);
}
