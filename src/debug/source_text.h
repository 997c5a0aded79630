/* source_text.h - the lines of a source file. */
#pragma once

#include "debug/search.h"

typedef struct {
    const char *path;        /* where it was found */
    VEC(const char *) lines; /* line 1 first; without line ends or a byte-order mark */
} SourceText;

/* Where the file that debug information calls `path` is now, or NULL. Only a regular file counts.
 */
const char *find_source_file(const Search *search, const char *path, Arena *arena);

/* Both are false if it cannot be found or read, or is too large to be source. */
bool source_bytes_read(Bytes *bytes, const Search *search, const char *path, Arena *arena);
bool source_text_read(SourceText *text, const Search *search, const char *path, Arena *arena);
