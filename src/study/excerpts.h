/* excerpts.h - the source of one function and of what was inlined into it, with counts. */
#pragma once

#include "study/listing.h"
#include "study/source_cache.h"

typedef struct {
    uint32_t file, line;
    const char *text; /* NULL without the source */
    bool has_code;    /* or leads to some that was inlined */
    bool has_count;
    uint64_t count;      /* how often it ran in this function; see line_counts.h */
    uint64_t own_cost;   /* in the listing's unit */
    uint64_t total_cost; /* with the code that was inlined there */
} ExcerptLine;

/* By file, with the function's own first, then by line. */
typedef VEC(ExcerptLine) Excerpts;

/* Lines without code are there to be read: all within the function, and short runs elsewhere.
 * Empty without debug information. */
Excerpts excerpt_source(Lister *lister, const Listing *listing, SourceCache *cache, Arena *arena);
