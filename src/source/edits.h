/* edits.h - text that goes around runs of tokens. The runs nest, and no edit adds a line. */
#pragma once

#include "source/preprocessed.h"

/* Of edits to the same run, the first of these is outermost. */
typedef enum { LAYER_BODY, LAYER_ARM, LAYER_STATEMENT, LAYER_LABEL, LAYER_TEST } Layer;

typedef struct {
    uint32_t offset;
    bool opens;
    uint32_t length, depth; /* the run's tokens; its layer and its turn */
    const char *text;
} Insertion;

typedef struct {
    const Preprocessed *unit;
    VEC(Insertion) insertions;
    Arena *arena;
} Edits;

void wrap_tokens(Edits *edits, uint32_t first, uint32_t last, Layer layer, const char *before,
                 const char *after);

/* The same, and `before` also precedes any pragma that stands before the first. */
void wrap_with_pragmas(Edits *edits, uint32_t first, uint32_t last, Layer layer, const char *before,
                       const char *after);

/* Sorts the edits. */
void write_edited(Edits *edits, bool keeps_macros, Buffer *out);
