/* selection.h - the modules and functions that the user asks about. A zeroed Selection has all. */
#pragma once

#include "study/coverage.h"
#include "study/study.h"

typedef struct {
    const Profile *profile;
    Patterns modules, functions;
    bool **matches; /* by module, then function; NULL if there are no patterns for functions */
    bool has_match;
    bool has_module;
    Coverage coverage; /* of the source files, which the patterns for modules match too */
} Selection;

/* Fails if no module or source file matches. */
bool select_functions(Selection *selection, const Study *study, Patterns modules,
                      Patterns functions, Arena *arena, Error *err);

bool is_module_selected(const Selection *selection, const ProfileModule *module);

/* `function` may also be of the graphs that were inferred for the module with that number. */
bool is_function_selected(const Selection *selection, uint32_t module,
                          const ProfileFunction *function);

typedef struct {
    uint32_t module;
    const ProfileFunction *function;
} FoundFunction;

/* The one function in the selected modules that has this symbol, demangled name or address, or that
 * matches it as a pattern. If there are several, the error lists them. */
bool find_function(Study *study, const Selection *selection, const char *wanted,
                   FoundFunction *found, Error *err);
