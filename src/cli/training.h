/* training.h - runs a command once, with a counting copy in the place of one module. */
#pragma once

#include "profile/profile.h"

/* The file that a shell would start, or NULL. */
const char *find_program(Arena *arena, const char *name, Error *err);

/* The command's failure is reported, and is no error. */
bool train(const Module *module, char **command, Profile *profile, Error *err);
