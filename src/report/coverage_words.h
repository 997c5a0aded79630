/* coverage_words.h - what every report of source counts says in the same words. */
#pragma once

#include "report/facts.h"
#include "report/rows.h"
#include "study/coverage.h"

#define SOURCE_MODE "source"
#define SOURCE_MODE_MEANING "every run of every statement, condition and operand is counted"
#define SOURCE_COST_UNIT "region run"

typedef VEC(const char *) Notes;

uint32_t coverage_caveats(const Coverage *coverage, Caveat caveats[MAX_CAVEATS]);

/* Why the file's counts or text are not all that they could be. Each follows the file's name. */
Notes file_notes(const SummedFile *file, Arena *arena);

/* The caveats, and in short the notes of all files. */
Notes coverage_notes(const Coverage *coverage, Arena *arena);

/* "1 file and 2 functions", or NULL if all is measured. */
const char *count_unmeasured(const Coverage *coverage, Arena *arena);

const char *region_kind_name(RegionKind kind);
const char *text_state_name(TextState state);

/* Lines, regions, branches and, if asked for, functions. */
void describe_totals(const CoverageTotals *totals, bool with_functions, Row *row);

/* "lvm.c:120" */
const char *display_place(const SummedFile *file, uint64_t line, Arena *arena);
