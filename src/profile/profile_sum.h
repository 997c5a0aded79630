/* profile_sum.h - the sum of any number of profiles in memory. It grows with the code and the call
 * stacks that they have between them, and does not depend on their order. */
#pragma once

#include "base/map.h"
#include "profile/profile.h"

/* A zeroed ProfileSum is empty. profile_free on `profile` frees all of it. */
typedef struct {
    Profile profile;
    IndexMap module_indexes, frame_indexes; /* by hash; after a clash, by the next number */
} ProfileSum;

/* Keeps nothing of `other`. */
void profile_sum_add(ProfileSum *sum, const Profile *other);

/* Sorts the modules, and the frames by depth, caller, module and address. Nothing may be added
 * after this. */
void profile_sum_finish(ProfileSum *sum);
