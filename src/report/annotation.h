/* annotation.h - one function's source, loops and disassembly, with counts. */
#pragma once

#include "report/rows.h"
#include "report/selection.h"
#include "study/excerpts.h"

typedef struct {
    const ProfileModule *module; /* as recorded */
    Lister lister;
    Listing listing;
    Excerpts excerpts;
    Rows lines; /* alongside the excerpts */
    Rows loops; /* alongside the listing's */
    SourceCache sources;
    Arena arena;
} Annotation;

void annotation_open(Annotation *annotation, Study *study, FoundFunction found);
void annotation_close(Annotation *annotation);

/* Whether the blocks' counts mean anything. Those of a function that never ran do. */
bool annotation_has_counts(const Annotation *annotation);

void print_annotation(Annotation *annotation, FILE *out);
void put_annotation(JsonWriter *json, Annotation *annotation);
