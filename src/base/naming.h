/* naming.h - what functions are called, in patterns, rewritten files and reports. */
#pragma once

#include "base/bytes.h"
#include "base/prefixes.h"

/* For code that has no symbol: a printf format for the function's original address. */
#define UNNAMED_FUNCTION_FORMAT "fn_%llx"

enum { MAX_DEMANGLED_BYTES = 16384 };

/* False if `symbol` is no C++ or Rust symbol, or too long when demangled. */
bool demangle(const char *symbol, bool with_parameters, char text[MAX_DEMANGLED_BYTES]);

/* "0x1f0" after `prefix`, several times as fast as by printf. */
char *address_text(Arena *arena, const char *prefix, uint64_t address);

/* Two digits for each byte, as of a build id. */
char *hex_text(Arena *arena, Bytes bytes);
