/* sampled.h - chooses the functions that samples justify moving, and copies them. */
#pragma once

#include "passes/manager.h"
#include "profile/profile.h"
#include "rewrite/copier.h"

/* Returns the functions that it chose. For each, `profiles` gets the inferred calls, by region
 * number. `thin_count` gets the number of functions that were seen and yet not chosen. */
IndexVec copy_sampled_functions(Copier *copier, PassManager *manager, const Profile *whole,
                                const ProfileModule *module, const ProfileFunction **profiles,
                                uint32_t *thin_count);
