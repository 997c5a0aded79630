/* facts.h - what the text report, the JSON report and the exports all say of a profile. */
#pragma once

#include "profile/profile.h"

/* A reason to trust a module's counts less. */
typedef struct {
    const char *name, *text;
} Caveat;

enum { MAX_CAVEATS = 4 };

/* Returns how many there are. */
uint32_t module_caveats(const ProfileModule *module, Caveat caveats[MAX_CAVEATS]);

/* Completes "the function ...", also for a name that only a later hone knows. */
const char *explain_reason(const char *name);

/* The function whose entry is at `address`, or NULL. */
const ProfileFunction *function_with_entry(const ProfileModule *module, uint64_t address);

/* The address of the block's last instruction; of the block itself if it has none. */
uint64_t last_instruction(const ProfileBlock *block);

/* From 0 to 1, of the instructions that were measured in the module. */
double function_share(const ProfileModule *module, const ProfileFunction *function);
