/* build: gcc -O2 */
/* with: skip-stubs,layout,order-functions */
/* live */
/* Hashes records with a library whose exported functions call one another, by way of its PLT. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

uint64_t hash_records(uint64_t first, uint64_t count);

enum { RECORDS = 250000 };

int main(int argc, char **argv)
{
    long rounds = argc > 1 ? strtol(argv[1], NULL, 10) : 1;
    uint64_t checksum = 0;
    for (long round = 0; round < rounds; round++)
        checksum += hash_records((uint64_t)round, RECORDS);
    printf("%llu\n", (unsigned long long)checksum);
    return 0;
}
