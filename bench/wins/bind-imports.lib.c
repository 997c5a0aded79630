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
