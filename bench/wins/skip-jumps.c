/* build: clang -O0 */
/* with: order-functions */
/* A tokenizer in a debug build, where each `if` and `switch` that ends adds a jump to a jump. */
#include <stdio.h>
#include <stdlib.h>

enum { LENGTH = 4096, SCANS = 180 };

static unsigned long scan(const char *text)
{
    unsigned long words = 0, numbers = 0, others = 0;
    while (*text) {
        char c = *text++;
        if (c < '0') {
            others++;
        } else if (c <= '9') {
            numbers++;
        } else if (c < 'A') {
            others += 2;
        } else if (c <= 'Z') {
            words += 2;
        } else if (c < 'a') {
            others += 3;
        } else {
            words++;
        }
    }
    return words * 31 + numbers * 7 + others;
}

int main(int argc, char **argv)
{
    static char text[LENGTH + 1];
    unsigned long sum = 0;
    for (int i = 0; i < LENGTH; i++)
        text[i] = "some words, and 42 Other things "[i % 32];
    for (long turn = (argc > 1 ? atol(argv[1]) : 1) * SCANS; turn > 0; turn--)
        sum += scan(text);
    printf("%lu\n", sum);
    return 0;
}
