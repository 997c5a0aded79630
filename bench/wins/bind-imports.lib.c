#include <stdint.h>

uint64_t hash_add_number(uint64_t hash, uint64_t number)
{
    return hash * 31 + number;
}

uint64_t hash_add_flag(uint64_t hash, int flag)
{
    return hash * 2 + (flag != 0);
}

uint64_t hash_finish(uint64_t hash)
{
    return hash ^ hash >> 7;
}

uint64_t hash_records(uint64_t first, uint64_t count)
{
    uint64_t sum = 0;
    for (uint64_t record = first; record < first + count; record++)
        sum += hash_finish(hash_add_flag(hash_add_number(17, record), record % 8 == 0));
    return sum;
}
