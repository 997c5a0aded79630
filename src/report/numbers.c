#include "report/numbers.h"

#include <inttypes.h>

const char *grouped(Arena *arena, uint64_t number)
{
    if (number < 1000)
        return arena_printf(arena, "%" PRIu64, number);
    return arena_printf(arena, "%s,%03" PRIu64, grouped(arena, number / 1000), number % 1000);
}

const char *counted(Arena *arena, uint64_t number, const char *noun)
{
    return arena_printf(arena, "%s %s%s", grouped(arena, number), noun, number == 1 ? "" : "s");
}
