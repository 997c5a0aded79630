/* line_gaps.h - which lines with no count, in a function that ran, were surely passed by. */
#pragma once

#include "study/line_counts.h"
#include "study/line_evidence.h"
#include "study/outline.h"

/* One line, over all its copies. */
typedef struct {
    LineCount line;     /* first, so that verdicts sort as lines do */
    LineKey definition; /* of the function that holds it, or 0 */
    uint8_t traits;     /* LineTrait */
    bool is_unsure;
} Verdict;

/* A gap is a stretch of one function's lines with no count. The lines around it, if any, are of
 * the same file. */
typedef struct {
    Verdict *first, *end;
    const Verdict *before, *after;
} Gap;

/* Sets `is_unsure` where nothing vouches for a line. */
void doubt_gap(Gap gap, const Outline *outline, Arena *scratch);
