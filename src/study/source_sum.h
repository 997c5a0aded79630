/* source_sum.h - the units of a profile, added up: each source file once, in one version, and each
 * function once for each way in which that version was compiled. Spans name these files. */
#pragma once

#include "debug/source_text.h"
#include "study/code_sum.h"

typedef enum {
    TEXT_CURRENT, /* the file on disk is the one that was compiled */
    TEXT_CHANGED,
    TEXT_MISSING,
} TextState;

typedef struct {
    const char *path;
    const char *reason; /* why none of it is measured, or NULL */
    TextState text_state;
    uint32_t version_count;
    uint32_t left_out; /* functions of other versions that this one has no match for */
    uint32_t caveats;  /* from format.h */
    uint64_t runs;     /* of the programs for which it was compiled; none for a header */
} SummedFile;

typedef struct {
    const char *name, *reason;
    SourceSpan span;
    bool is_static;
    uint64_t hash, calls;
    uint64_t cost; /* the sum of its regions' counts */
    CodeSum code;
} SummedFunction;

typedef struct {
    VEC(SummedFile) files;
    VEC(SummedFunction) functions; /* sorted by span */
    uint64_t cost;
} SourceSum;

/* Names point into the profile. */
SourceSum sum_source(const Profile *profile, const Search *search, Arena *arena);

/* With no lines unless the text is current. */
SourceText summed_file_text(const SummedFile *file, const Search *search, Arena *arena);
