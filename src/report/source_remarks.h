/* source_remarks.h - what a line's count does not tell: regions on it that ran less often, the arms
 * of its branches, and functions that are not measured. */
#pragma once

#include "study/coverage.h"

typedef struct {
    SourceSpan span;
    const char *text; /* fit to be shown; it starts with the span */
    bool is_miss;
    uint32_t sequence;
} SourceRemark;

typedef VEC(SourceRemark) SourceRemarks;

/* Sorted by span. `text` may have no lines. */
SourceRemarks find_remarks(const CoveredFile *file, const SourceText *text, Arena *arena);
