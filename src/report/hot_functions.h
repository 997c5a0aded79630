/* hot_functions.h - the text report's tables of a module's `top` hottest functions, one for each
 * mode. */
#pragma once

#include <stdio.h>

#include "profile/profile.h"

typedef VEC(const ProfileFunction *) FunctionList;

typedef struct {
    const ProfileModule *module;
    FunctionList functions; /* that ran or were sampled; printing sorts them */
    uint32_t top;
    const uint64_t *inclusive_samples; /* alongside the module's functions */
    uint64_t all_samples;              /* of the whole profile */
    Arena *arena;
    FILE *out;
} HotFunctions;

void sort_hottest_first(FunctionList *functions);
void print_hot_functions(HotFunctions *hot);
