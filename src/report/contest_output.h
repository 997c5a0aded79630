/* contest_output.h - the result of `hone compare`. The contest has at least one pair. */
#pragma once

#include <stdio.h>

#include "compare/contest.h"

/* One sentence, for a contender other than the baseline. */
const char *describe_verdict(const Contest *contest, uint32_t index, Arena *arena);

/* How many pairs there were, why no more, and what agreed. */
const char *describe_contest(const Contest *contest, Arena *arena);

void print_contest(const Contest *contest, FILE *out);
void print_contest_json(const Contest *contest, FILE *out);
