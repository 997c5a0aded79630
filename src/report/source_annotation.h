/* source_annotation.h - a function or a whole file, with the source counts of its lines. */
#pragma once

#include "report/json_writer.h"
#include "report/selection.h"

typedef struct {
    Coverage coverage; /* with no files if nothing was found */
    SourceText *texts; /* alongside its files */
    bool is_whole_file;
} SourceAnnotation;

/* Looks among the selected files for a function with this name, then a file, and then for either by
 * a pattern if `as_pattern`. Fails only if several fit. */
bool find_source_annotation(SourceAnnotation *annotation, Study *study, const Selection *selection,
                            const char *wanted, bool as_pattern, Arena *arena, Error *err);

void print_source_annotation(const SourceAnnotation *annotation, FILE *out);
