/* names.h - names as they are shown, and their widths. */
#pragma once

#include "base/text.h"

/* As display_text, or NULL for NULL. */
char *display_optional(Arena *arena, const char *text);

/* The demangled symbol. If `symbol` is NULL or empty, a name made from the address. */
char *display_name(Arena *arena, const char *symbol, uint64_t address);

int count_characters(const char *text);

/* At most `columns` characters, the last of them an ellipsis if any are left out. */
const char *clipped(Arena *arena, const char *shown, int columns);
