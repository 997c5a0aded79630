/* hints.h - tells the compiler what a profile knows, in words that gcc and clang both take. */
#pragma once

#include "source/edits.h"
#include "source/model.h"

typedef struct {
    uint32_t functions, fitting, changed; /* of the unit; the rest are not in the profile */
    uint64_t counts, applied;             /* in the profile's branches for these functions */
} Fit;

Fit hint_unit(const UnitModel *model, const Profile *profile, Edits *edits);
