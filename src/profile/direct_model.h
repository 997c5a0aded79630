/* direct_model.h - counts for when counting may start and stop anywhere. An edge without a counter
 * is the only way into its target and has that block's count. A block without one has the sum of
 * its edges. So no count is ever negative, and code that led up to a late start gets its credit. */
#pragma once

#include "profile/profile.h"

/* Sets the counts of the function, its blocks and its edges from its own `counters`. False if an
 * edge lacks a counter that it needs. */
bool derive_directly(ProfileFunction *function, ProfileMode mode, const uint64_t *counters,
                     Arena *scratch);
