/* merge_inputs.h - the files and weights that `hone merge` is given: as operands, in lists and in
 * folders. */
#pragma once

#include "cli/arguments.h"
#include "profile/merge_files.h"

/* Fails unless there is at least one. */
bool find_merge_inputs(const Arguments *arguments, MergeInputs *inputs, Arena *arena, Error *err);
