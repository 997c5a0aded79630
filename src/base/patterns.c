#include "base/patterns.h"

#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

#include "base/naming.h"

bool patterns_match(const Patterns *patterns, const char *name)
{
    /* Names such as `operator[]` and `[vdso]` do not match themselves as patterns. */
    VEC_EACH (pattern, patterns)
        if (strcmp(*pattern, name) == 0 || fnmatch(*pattern, name, 0) == 0)
            return true;
    return patterns->count == 0;
}

bool patterns_match_file(const Patterns *patterns, const char *path)
{
    return patterns_match(patterns, path) || patterns_match(patterns, basename(path));
}

bool patterns_match_function(const Patterns *patterns, const char *symbol, uint64_t address)
{
    char name[MAX_DEMANGLED_BYTES];
    if (!symbol || !*symbol) {
        snprintf(name, sizeof name, UNNAMED_FUNCTION_FORMAT, (unsigned long long)address);
        return patterns_match(patterns, name);
    }
    return patterns_match(patterns, symbol) ||
           (demangle(symbol, true, name) && patterns_match(patterns, name)) ||
           (demangle(symbol, false, name) && patterns_match(patterns, name));
}
