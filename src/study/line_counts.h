/* line_counts.h - how often each source line ran, as far as its machine code tells. */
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

/* The same within the functions that have these entries. */
LineCounts count_lines_in(Study *study, uint32_t module, const AddressVec *entries, Arena *arena);

typedef struct {
    uint32_t file, line; /* of its definition */
    const char *name;
    uint64_t count; /* how often a copy of it was entered, inlined or not */
} FunctionCount;

/* Several modules as one. Functions are listed by the same rule as lines. */
typedef struct {
    VEC(const char *) files;
    const uint32_t **file_numbers; /* by module of the profile: for each file of its SourceMap */
    LineCounts lines;
    VEC(FunctionCount) functions; /* sorted by file, line and name */
} SourceCounts;

SourceCounts count_source(Study *study, const IndexVec *modules, Arena *arena);

/* NULL if it is not listed. */
const LineCount *find_line_count(const LineCounts *lines, uint32_t file, uint32_t line);
