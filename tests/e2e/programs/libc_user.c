/* Calls functions of the C library whose work is the same on every run. */
#include <arpa/inet.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>

enum { COUNT = 2000 };

static int compare(const void *a, const void *b)
{
    return (*(const long *)a > *(const long *)b) - (*(const long *)a < *(const long *)b);
}

int main(void)
{
    static long numbers[COUNT];
    struct in6_addr address;
    void *tree = NULL;
    int sum = 0;
    for (int i = 0; i < COUNT; i++) {
        numbers[i] = random();
        tsearch(&numbers[i], &tree, compare);
        sum += *l64a(numbers[i]) + inet_pton(AF_INET6, i % 3 ? "::1" : "no address", &address);
    }
    for (int i = 0; i < COUNT; i++)
        tdelete(&numbers[i], &tree, compare);
    qsort(numbers, COUNT, sizeof *numbers, compare);
    printf("%d %ld\n", sum, numbers[0]);
    return 0;
}
