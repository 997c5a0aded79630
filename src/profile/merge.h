/* merge.h - adds up counts of the same code. */
#pragma once

#include "profile/profile.h"

/* Sorts the targets, and leaves one for each block and address. */
void merge_equal_targets(ProfileFunction *function);

/* Adds `other`, which has the same identity and mode, and whose memory `module` may keep. Two
 * versions of hone can draw a function's graph differently; the one that ran more then stands
 * alone. */
void merge_module(ProfileModule *module, const ProfileModule *other, Arena *arena);
