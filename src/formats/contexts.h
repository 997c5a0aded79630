/* contexts.h - shares each function's counts among the call chains that sampled stacks show. */
#pragma once

#include "profile/profile.h"

/* A function as it was called from one block of another context. */
typedef struct {
    uint32_t function; /* in the module */
    uint32_t caller;   /* an earlier context; NO_INDEX for the function's base */
    uint32_t block;    /* of the caller */
    double *shares;    /* by block; those of a function's contexts add up to 1 */
} Context;

typedef VEC(Context) Contexts;

/* The first contexts are the bases, one for each function and in their order. A base has all that
 * no other context has, and no `shares` if that is everything. Chains with few samples, recursive
 * ones and those from other modules get no context. */
Contexts find_contexts(const Profile *profile, const ProfileModule *graphs,
                       const uint8_t identity[MODULE_IDENTITY_BYTES], Arena *arena);
