/* sampled.h - chooses the functions that samples justify moving, and copies them. */
#pragma once

#include "passes/manager.h"
#include "profile/profile.h"
#include "rewrite/call_order.h"
#include "rewrite/copier.h"

/* Returns the functions that it chose. For each, by region number, `profiles` gets its totals and
 * `summaries` its inferred calls. `thin_count` gets the number that were seen and yet not chosen.
 */
IndexVec copy_sampled_functions(Copier *copier, PassManager *manager, const Profile *whole,
                                const ProfileModule *module, const ProfileFunction **profiles,
                                CallSummary *summaries, uint32_t *thin_count);
