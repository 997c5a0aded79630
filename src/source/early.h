/* early.h - ifunc resolvers, and a static program's memcpy, run before there is thread-local
 * storage. They get a stand-in for it, so what they call can count and need not check for that. */
#pragma once

#include "source/edits.h"
#include "source/syntax.h"

void edit_early_functions(const UnitSyntax *syntax, Edits *edits);

/* What those edits need; it goes after the counting tail. Nothing for most units. */
void write_early_tail(const Preprocessed *unit, const UnitSyntax *syntax, Buffer *out,
                      Arena *arena);
