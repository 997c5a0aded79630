/* pipelines.h - what is done to a lifted function, for each purpose. */
#pragma once

#include "code/function.h"
#include "profile/profile.h"

/* Fills in the graph and counters of `description`. `reasons` has, for each region, why it stays in
 * place as far as that is known. */
Reason instrument_function(Function *function, const uint8_t *reasons,
                           ProfileFunction *description);

Reason optimize_function(Function *function, const ProfileModule *module,
                         const ProfileFunction *profile);
