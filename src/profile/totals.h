/* totals.h - the fields of functions and modules that sum up others. */
#pragma once

#include "profile/profile.h"

uint64_t total_instructions(const ProfileFunction *function);

/* Sets `instructions_run` and `sample_count`. */
void total_function(ProfileFunction *function);

/* Sets `instructions_run`, from its functions'. */
void total_module(ProfileModule *module);

/* Its caveats, as they are stored: see format.h. */
uint32_t caveat_bits(const ProfileModule *module);
void add_caveat_bits(ProfileModule *module, uint64_t bits);
