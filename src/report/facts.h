/* facts.h - what the text report, the JSON report and the exports all say of a profile. */
#pragma once

#include <stdio.h>

#include "study/call_sites.h"

/* A reason to trust a module's counts less. */
typedef struct {
    const char *name, *text;
} Caveat;

enum { MAX_CAVEATS = 5 };

/* Returns how many there are. */
uint32_t module_caveats(const ProfileModule *module, Caveat caveats[MAX_CAVEATS]);

/* Completes "the function ...", also for a name that only a later hone knows. */
const char *explain_reason(const char *name);

const char *block_end_name(ProfileBlockEnd end);

/* What a cost counts in this mode, in the singular. */
const char *cost_unit(ProfileMode mode);

/* Above a column of costs. */
const char *cost_heading(ProfileMode mode);

/* Whether the counts in this mode's graphs are inferred. */
static inline bool counts_are_estimates(ProfileMode mode)
{
    return mode == PROFILE_BURST || mode == PROFILE_SAMPLE;
}

#define ESTIMATE_NOTE "A ~ marks an estimate. Compare estimated counts only with each other."

void print_mode_and_caveats(const ProfileModule *module, FILE *out);

/* What the numbers of a module in this mode mean. */
const char *explain_mode(ProfileMode mode);

/* Whether the user's patterns left the function out. */
bool is_not_selected(const ProfileFunction *function);

/* From 0 to 1; 0 of nothing. */
double share_of(uint64_t part, uint64_t whole);
