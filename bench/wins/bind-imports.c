/* build: gcc -O2 */
/* with: skip-stubs,layout,order-functions */
/* live */
/* Hashes records field by field, with a library's routines. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

uint64_t hash_add_number(uint64_t hash, uint64_t number);
uint64_t hash_add_flag(uint64_t hash, int flag);
uint64_t hash_finish(uint64_t hash);

enum { RECORDS = 250000 };

int main(int argc, char **argv)
{
    long rounds = argc > 1 ? strtol(argv[1], NULL, 10) : 1;
    uint64_t checksum = 0;
    for (uint64_t record = 0; record < (uint64_t)rounds * RECORDS; record++)
        checksum += hash_finish(hash_add_flag(hash_add_number(17, record), record % 8 == 0));
    printf("%llu\n", (unsigned long long)checksum);
    return 0;
}
