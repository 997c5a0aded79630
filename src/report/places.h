/* places.h - places in code and source as they are shown; as harmless as names.h makes names. */
#pragma once

#include "debug/source_map.h"
#include "debug/source_text.h"
#include "study/address_names.h"

/* "f", "table+0x10" or "memcpy@import"; NULL for NAME_NONE. */
char *display_address(Arena *arena, AddressName name, uint64_t address);

/* The name alone, or "(unknown)". */
const char *display_callee(Arena *arena, AddressName callee);

/* "lvm.c:120" */
const char *display_line(Arena *arena, const SourceMap *map, uint32_t file, uint32_t line);

/* A line of source, which keeps its indentation. Tabs become spaces. */
const char *display_source(Arena *arena, const char *line);

/* The same by its number, or NULL if the text has no such line. */
const char *display_source_line(Arena *arena, const SourceText *text, uint64_t line);

/* The same for a piece of a line. `column` starts at 0, and passes from piece to piece. */
const char *display_source_piece(Arena *arena, const char *piece, size_t size, size_t *column);
