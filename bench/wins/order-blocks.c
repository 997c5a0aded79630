/* build: gcc -O2 */
/* A record's fields are checked one by one. The compiler guesses that each check often fails. */
#include <stdio.h>
#include <stdlib.h>

enum { FIELDS = 16, RECORDS = 256, SWEEPS = 1200 };

static unsigned records[RECORDS][FIELDS], repairs[FIELDS];

#define CHECK(n)                                                                                   \
    if (record[n] > limit) {                                                                       \
        repairs[n] += record[n] - limit;                                                           \
        record[n] = limit;                                                                         \
    }
#define CHECK_4(n) CHECK(n) CHECK(n + 1) CHECK(n + 2) CHECK(n + 3)

__attribute__((noinline)) static void validate(unsigned *record, unsigned limit)
{
    CHECK_4(0) CHECK_4(4) CHECK_4(8) CHECK_4(12)
}

int main(int argc, char **argv)
{
    unsigned long sum = 0;
    for (unsigned i = 0; i < RECORDS * FIELDS; i++)
        records[i / FIELDS][i % FIELDS] = i * 7919 % 1009;
    for (long sweep = (argc > 1 ? atol(argv[1]) : 1) * SWEEPS; sweep > 0; sweep--)
        for (int i = 0; i < RECORDS; i++)
            validate(records[i], 1000 + argc);
    for (int i = 0; i < FIELDS; i++)
        sum = sum * 31 + repairs[i];
    printf("%lu\n", sum);
    return 0;
}
