#include "report/names.h"

#include "base/naming.h"

char *display_optional(Arena *arena, const char *text)
{
    return text ? display_text(arena, text) : NULL;
}

char *display_name(Arena *arena, const char *symbol, uint64_t address)
{
    if (!symbol || !*symbol)
        return arena_printf(arena, UNNAMED_FUNCTION_FORMAT, (unsigned long long)address);
    char demangled[MAX_DEMANGLED_BYTES];
    return display_text(arena, demangle(symbol, true, demangled) ? demangled : symbol);
}

int count_characters(const char *text)
{
    int count = 0;
    for (; *text; text++)
        count += (*text & 0xc0) != 0x80;
    return count;
}

const char *clipped(Arena *arena, const char *shown, int columns)
{
    if (count_characters(shown) <= columns)
        return shown;
    int size = 0;
    for (int count = 0; (count += (shown[size] & 0xc0) != 0x80) < columns;)
        size++;
    return arena_printf(arena, "%.*s…", size, shown);
}
