/* timing.h - what `hone compare` and `hone optimize --check` share. */
#pragma once

#include "cli/options.h"
#include "compare/contest.h"

extern const Option TIMING_OPTIONS[];

/* Sets up all but the contenders' names and words. */
bool contest_from_arguments(const Arguments *arguments, uint32_t count, Contest *contest,
                            Error *err);

char **shell_words(const Arguments *arguments, const char *text, Arena *arena);

/* contest_run, with progress on a terminal. */
bool run_contest(Contest *contest, Error *err);

/* Ends hone if a signal asked for that, with `err` unless it is NULL, or if --expect is not met. */
void end_as_contest_says(const Arguments *arguments, const Contest *contest, const Error *err);
