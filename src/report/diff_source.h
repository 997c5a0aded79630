/* diff_source.h - how the source counts of two profiles differ. */
#pragma once

#include "report/coverage_words.h"
#include "report/diff.h"

enum { SOURCE_FILES, SOURCE_FUNCTIONS, SOURCE_GAINED, SOURCE_LOST, SOURCE_TABLES };

typedef struct {
    const char *key, *title;
    Rows rows;      /* the first `top` */
    uint32_t count; /* of all */
} SourceDiffTable;

typedef struct {
    bool has_file, has_function; /* that the options select, on either side */
    SourceDiffTable tables[SOURCE_TABLES];
    CoverageTotals totals[SIDE_COUNT];
    Notes notes;
} SourceDiff;

SourceDiff diff_source(const Study studies[SIDE_COUNT], const DiffOptions *options, Arena *arena);

/* Lines, regions, branches and functions that ran, on each side. */
void describe_both_totals(const CoverageTotals *a, const CoverageTotals *b, Row *row);
