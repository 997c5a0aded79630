/* columns.h - finds preprocessed tokens in the user's files. The compiler tells only their lines,
 * so each line is matched against its source, in which a macro's use stands for any tokens. */
#pragma once

#include "profile/source_unit.h"
#include "source/preprocessed.h"

typedef struct {
    SourceSpan span;
    uint32_t macro_use; /* 1 plus the first token of its expansion; 0 if it is written there */
} TokenSource;

/* Returns its text, which is empty if it cannot be read. */
Bytes add_source_file(SourceUnit *unit, const char *name, Arena *arena);

/* By token, for the files that are wanted, which it adds to the result's. The first always is. */
TokenSource *find_sources(const Preprocessed *unit, const bool *is_wanted, SourceUnit *result,
                          Arena *arena);

SourceSpan span_of(const TokenSource *sources, uint32_t first, uint32_t last);
