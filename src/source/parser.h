/* parser.h - has libclang parse a preprocessed unit, in a child process that may crash. */
#pragma once

#include "base/error.h"
#include "base/patterns.h"
#include "source/syntax.h"

/* `options` are the compiler's. Fails only if libclang cannot be run at all. */
bool parse_unit(const Preprocessed *unit, const Patterns *options, UnitSyntax *syntax, Error *err);
