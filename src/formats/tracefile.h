/* tracefile.h - a tracefile as lcov 1.16 reads it, with one record for each source file:
 *
 *     SF:/src/parse.c
 *     FN:10,parse        a function and its line
 *     FNDA:1,parse       how often it was entered
 *     BRDA:12,0,1,97     line 12's block 0 went its way 1 97 times; `-` if it was never reached
 *     DA:12,100          how often line 12 ran
 *     end_of_record
 */
#pragma once

#include <stdio.h>

#include "study/coverage.h"
#include "study/study.h"

typedef struct {
    uint32_t line, block, way;
    bool was_reached;
    uint64_t count;
} TracedWay;

/* Each list is sorted by line. */
typedef struct {
    const char *path;
    VEC(CoveredEntry) functions;
    VEC(TracedWay) ways;
    CoveredLines lines;
} TracedFile;

void write_traced_file(const TracedFile *file, FILE *out, Arena *scratch);

/* Replaces each path with where that file is now, or with NULL if it is to be left out. */
void find_traced_files(Study *study, const char **paths, uint32_t count, Arena *arena);

/* lcov_source.c: writes the files that `hone cc` has counted. False if there is none. */
bool trace_source_counts(Study *study, const Coverage *coverage, FILE *out, Error *err);
