/* text.h - names and paths as they are shown. They come from files that anyone may have made, so
 * every result is valid UTF-8 on one line, with nothing that a terminal would act on. What is
 * inline needs no library, and serves the runtimes too. */
#pragma once

#include "base/arena.h"

enum { ESCAPE_BYTES = sizeof "\\xNN" - 1 };

/* The length of the well-formed UTF-8 sequence at `text`, or 0 if there is none. */
static inline size_t decode_utf8(const uint8_t *text, uint32_t *character)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    *character = text[0];
    if (text[0] < 0x80)
        return 1;
    if (text[0] < 0xc0 || text[0] >= 0xf8)
        return 0;

    size_t length = text[0] < 0xe0 ? 2 : text[0] < 0xf0 ? 3 : 4;
    uint32_t value = text[0] & (0x7fu >> length);
    for (size_t i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return 0;
        value = value << 6 | (text[i] & 0x3f);
    }
    *character = value;
    bool is_surrogate = value >= 0xd800 && value <= 0xdfff;
    return value < smallest[length] || value > 0x10ffff || is_surrogate ? 0 : length;
}

/* Includes Unicode's own line breaks, and the marks that reverse the text after them. */
static inline bool is_control_character(uint32_t character)
{
    return character < 0x20 || (character >= 0x7f && character <= 0x9f) ||
           (character >= 0x2028 && character <= 0x202e) ||
           (character >= 0x2066 && character <= 0x2069);
}

/* Writes `text`, with each byte of a control character or of invalid UTF-8 as \xNN. So is a leading
 * space, which parsers would drop. It stops where `room` would leave none for the NUL. */
static inline char *display_into(char *shown, size_t room, const char *text)
{
    size_t size = 0;
    for (const uint8_t *next = (const uint8_t *)text; *next;) {
        uint32_t character;
        size_t length = decode_utf8(next, &character);
        bool is_plain = length && !is_control_character(character) && (character != ' ' || size);
        if (size + (is_plain ? length : ESCAPE_BYTES) >= room)
            break;
        while (is_plain && length--)
            shown[size++] = (char)*next++;
        if (!is_plain) {
            shown[size++] = '\\';
            shown[size++] = 'x';
            shown[size++] = "0123456789abcdef"[*next >> 4];
            shown[size++] = "0123456789abcdef"[*next++ & 15];
        }
    }
    shown[size] = '\0';
    return shown;
}

/* The same, and all of it. */
char *display_text(Arena *arena, const char *text);
