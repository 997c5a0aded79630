/* training.h - runs a command once, to learn what is hot. */
#pragma once

#include "profile/profile.h"

/* Counts in `module` alone, unless that is NULL. The command's failure is reported, and is no
 * error.
 */
bool train(const Module *module, char **command, Profile *profile, Error *err);
