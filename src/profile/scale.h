/* scale.h - multiplies and divides a profile in memory. Coverage stays as it is, but for its runs.
 */
#pragma once

#include "profile/profile.h"

void profile_multiply(Profile *profile, uint64_t factor);

/* Each count of a graph goes to the nearest whole number, but not to zero. Samples pass their
 * remainders on to the next address, so that their totals come out right. */
void profile_divide(Profile *profile, uint64_t divisor);

/* Sets `counts_lost` in each module that has a count of MAX_COUNT, and says if there was one. */
bool profile_mark_saturated(Profile *profile);
