/* coverage_output.h - source counts in `hone report`. */
#pragma once

#include "report/coverage_words.h"

/* coverage_text.c: totals by file, the `top` hottest functions, and what is not measured. */
void print_coverage_overview(const Coverage *coverage, uint32_t top, FILE *out);

/* coverage_json.c: everything, but of each file's functions only the `top` hottest. */
void put_coverage(JsonWriter *json, const char *key, const Coverage *coverage, uint32_t top,
                  FILE *out);

/* The same, with the text of the lines. `texts` runs alongside the files. */
void put_coverage_with_text(JsonWriter *json, const char *key, const Coverage *coverage,
                            const SourceText *texts, FILE *out);

/* rank_source.c: a row of the table of functions, which the overview has too. */
void describe_summed_function(const Coverage *coverage, const SummedFunction *function, Row *row);

typedef VEC(const SummedFunction *) SummedFunctions;

void sort_summed_hottest_first(SummedFunctions *functions);
