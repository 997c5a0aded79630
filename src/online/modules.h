/* modules.h - the modules that samples have fallen in. One is surveyed when it first proves hot. */
#pragma once

#include "online/state.h"

/* NULL once the session is over. */
OnlineModule *online_module_for(const KnownFile *file);

/* A module that cannot be surveyed is no longer eligible, and the user is told. */
bool survey_online_module(OnlineModule *module);

/* NULL, with a refusal, unless it has been surveyed. */
OnlineModule *online_module_of(const hone_module *handle, const char *function);

/* The address in the module that one in it, or in one of its versions, stands for; or 0. */
uint64_t original_address(const OnlineModule *module, uint64_t address);
