/* source_cache.h - lines of source, from files that are each read once. */
#pragma once

#include "base/map.h"
#include "debug/source_text.h"

/* Set `search` and zero the rest; free the arena when done. */
typedef struct {
    const Search *search;
    IndexMap numbers;
    VEC(SourceText) texts;
    Arena arena;
} SourceCache;

/* NULL if the file cannot be had or has no such line. `path` is one of a SourceMap's files. */
const char *cached_source_line(SourceCache *cache, const char *path, uint32_t line);
