#include "base/text.h"

char *display_text(Arena *arena, const char *text)
{
    size_t length = 0, doubtful = *text == ' ';
    for (; text[length]; length++)
        doubtful += text[length] < ' ' || text[length] > '~';
    if (!doubtful)
        return arena_copy(arena, text, length + 1, 1);
    size_t room = length + doubtful * (ESCAPE_BYTES - 1) + 1;
    return display_into(arena_reserve(arena, room, 1), room, text);
}
