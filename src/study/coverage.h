/* coverage.h - what ran of the source that the user asks about, file by file. A file has the code
 * that lies in it, whatever function that is of. What the variants of a function share is there
 * once, with the sum of their counts. */
#pragma once

#include "study/source_sum.h"

typedef struct {
    uint64_t run, all;
} Covered;

typedef struct {
    Covered lines, regions, branches, functions; /* `branches` counts arms */
    Covered macro_regions, macro_branches;       /* the part of those that is inside macros */
    uint64_t not_measured;                       /* functions */
    uint64_t cost;                               /* the sum of the regions' counts */
} CoverageTotals;

typedef struct {
    uint64_t line;
    uint64_t count; /* the greatest of what starts on it, outside macros */
    uint64_t cost;
} CoveredLine;

typedef VEC(CoveredLine) CoveredLines;

/* Where a measured function starts. */
typedef struct {
    const char *name;
    uint32_t line;
    uint64_t calls;
} CoveredEntry;

typedef struct {
    const SummedFile *source;
    uint32_t number; /* in the sum */
    VEC(const SummedFunction *) functions;
    VEC(CoveredEntry) entries;
    CodeSum code; /* all of these are in the order of the text */
    CoveredLines lines;
    CoverageTotals totals;
} CoveredFile;

typedef struct {
    const SourceSum *sum;
    VEC(CoveredFile) files; /* sorted by path; only those with something to tell */
    CoverageTotals totals;
    uint32_t caveats; /* from format.h */
    bool has_file;    /* some file matches, even if no function does */
} Coverage;

typedef struct {
    Patterns files, functions;
    const SummedFile *home; /* if not NULL, only the functions that are defined there */
} CoverageChoice;

Coverage cover_source(const SourceSum *sum, CoverageChoice choice, Arena *arena);

CoverageTotals function_totals(const SummedFunction *function, Arena *scratch);

/* NULL if it has no count. */
const CoveredLine *covered_line(const CoveredFile *file, uint32_t line);

uint64_t branch_runs(const SourceBranch *branch);
