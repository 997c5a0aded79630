/* merge.h - adds up counts of the same code, in memory. */
#pragma once

#include "profile/profile.h"

/* Sorts the targets, and leaves one for each block and address. */
void merge_equal_targets(ProfileFunction *function);

/* The same for its samples, branches and ranges. */
void merge_equal_samples(ProfileFunction *function);

/* Two versions of hone can draw a function's graph differently. One graph then stands alone. */
typedef enum {
    KEEP_BUSIER_GRAPH,
    KEEP_LARGER_GRAPH, /* does not look at counts, so the order of merging does not matter */
} GraphChoice;

/* Adds `other`, which has the same identity and mode, and copies what it needs of it. `module` may
 * be zeroed but for those two. It grows with the code that ran, not with the number of calls. */
void merge_module(ProfileModule *module, const ProfileModule *other, GraphChoice choice,
                  Arena *arena);

/* Leaves one module for each identity and mode, in the order that profile.h promises. */
void merge_equal_modules(Profile *profile);

/* The order in which a function keeps its branches and ranges. */
int compare_spans(const void *left, const void *right);
