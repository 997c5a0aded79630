/* training.h - runs a command once, to learn what is hot. */
#pragma once

#include "passes/registry.h"

/* Counts in `module` alone, unless that is NULL, whatever the pipeline can use. The command's
 * failure is reported, and is no error. */
bool train(const Module *module, char **command, const Pipeline *pipeline, Profile *profile,
           Error *err);
