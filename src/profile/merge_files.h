/* merge_files.h - adds up profile files, one at a time. With whole weights, the bytes written do
 * not depend on how the files are ordered or grouped. */
#pragma once

#include <stdio.h>

#include "profile/profile.h"

/* Weights are in millionths. */
enum { UNIT_WEIGHT = 1000000 };

typedef struct {
    const char *path;
    uint64_t weight; /* not zero */
} MergeInput;

typedef VEC(MergeInput) MergeInputs;

typedef struct {
    uint32_t module_count;
    uint32_t source_count;  /* of builds from `hone cc` */
    uint32_t rebuilt_count; /* of paths at which there were several builds */
    bool is_saturated;      /* some count reached the limit */
} MergeSummary;

/* Writes nothing until all inputs have been read. The caller checks `out` for write errors. */
bool merge_files(const MergeInputs *inputs, FILE *out, MergeSummary *summary, Error *err);
