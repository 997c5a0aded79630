#include "report/places.h"

#include <inttypes.h>
#include <string.h>

#include "report/names.h"

enum { TAB_WIDTH = 8 };

char *display_address(Arena *arena, AddressName name, uint64_t address)
{
    if (name.kind == NAME_NONE)
        return NULL;
    char *shown = display_name(arena, name.symbol, name.start);
    if (name.kind == NAME_IMPORT)
        return arena_printf(arena, "%s@import", shown);
    if (address == name.start)
        return shown;
    return arena_printf(arena, "%s+0x%" PRIx64, shown, address - name.start);
}

const char *display_callee(Arena *arena, AddressName callee)
{
    if (callee.kind == NAME_NONE || (callee.kind == NAME_IMPORT && !callee.symbol))
        return "(unknown)";
    return display_name(arena, callee.symbol, callee.start);
}

const char *display_line(Arena *arena, const SourceMap *map, uint32_t file, uint32_t line)
{
    const char *name = file == NO_INDEX ? "?" : basename(map->files.items[file]);
    name = display_text(arena, name);
    return line ? arena_printf(arena, "%s:%u", name, line) : arena_printf(arena, "%s:?", name);
}

const char *display_source(Arena *arena, const char *line)
{
    return display_source_piece(arena, line, strlen(line), &(size_t){0});
}

const char *display_source_line(Arena *arena, const SourceText *text, uint64_t line)
{
    bool is_there = line > 0 && line <= text->lines.count;
    return is_there ? display_source(arena, text->lines.items[line - 1]) : NULL;
}

const char *display_source_piece(Arena *arena, const char *piece, size_t size, size_t *column)
{
    Buffer spaced = {0};
    for (const char *next = piece; next < piece + size; next++) {
        size_t width = *next == '\t' ? TAB_WIDTH - *column % TAB_WIDTH : 1;
        memset(buffer_extend(&spaced, width), *next == '\t' ? ' ' : *next, width);
        *column += (*next & 0xc0) == 0x80 ? 0 : width;
    }
    write_byte(&spaced, 0);
    const char *text = (const char *)spaced.data;
    size_t indent = strspn(text, " ");
    const char *shown =
        arena_printf(arena, "%*s%s", (int)indent, "", display_text(arena, text + indent));
    buffer_free(&spaced);
    return shown;
}
