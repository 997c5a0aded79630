/* patterns.h - shell-style patterns from the user. No patterns at all match everything. */
#pragma once

#include "base/vec.h"

typedef VEC(const char *) Patterns;

bool patterns_match(const Patterns *patterns, const char *name);

/* By the whole path, or by its last part. */
bool patterns_match_file(const Patterns *patterns, const char *path);

/* By the symbol, or by its demangled form with or without parameters. `symbol` may be NULL, for a
 * function that goes by its address. */
bool patterns_match_function(const Patterns *patterns, const char *symbol, uint64_t address);
