/* line_counts.h - how often each source line of a module ran, as far as its machine code tells. */
#pragma once

#include "study/study.h"

/* Only lines that have measured code are listed. */
typedef struct {
    uint32_t file, line; /* the file is one of the module's SourceMap */
    uint64_t count;      /* how often it ran; an estimate from bursts or samples */
    uint64_t cost;       /* its instructions that ran, or its samples */
} LineCount;

/* Sorted by file, then line. */
typedef VEC(LineCount) LineCounts;

/* Empty without debug information. A line whose count is zero is certain not to have run, as far as
 * the profile's mode can tell; a line of which that is not certain is left out. */
LineCounts count_lines(Study *study, uint32_t module, Extent extent, Arena *arena);
