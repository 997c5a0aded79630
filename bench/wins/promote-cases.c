/* build: gcc -O2 */
/* A scanner that meets mostly one kind of token. */
#include <stdio.h>
#include <stdlib.h>

enum { SIZE = 1024 };

__attribute__((noinline)) unsigned long scan(const unsigned char *kinds, unsigned long total)
{
    for (int i = 0; i < SIZE; i++)
        switch (kinds[i]) {
        case 0:
            total ^= 5;
            break;
        case 1:
            total *= 3;
            break;
        case 2:
            total += (unsigned)i;
            break;
        case 3:
            total >>= 1;
            break;
        case 4:
            total -= 9;
            break;
        case 5:
            total |= 64;
            break;
        default:
            return 0;
        }
    return total;
}

int main(int argc, char **argv)
{
    static unsigned char kinds[SIZE];
    unsigned long total = 0;
    for (int i = 0; i < SIZE; i++)
        kinds[i] = i % 16 ? 2 : i / 16 % 6;
    for (long turn = 1000 * (argc > 1 ? strtol(argv[1], NULL, 10) : 1); turn > 0; turn--)
        total = scan(kinds, total);
    printf("%lu\n", total);
}
