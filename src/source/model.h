/* model.h - a unit's functions as the profile knows them, beside what ties them to its tokens. */
#pragma once

#include "source/control.h"

typedef struct {
    const Preprocessed *unit;
    const UnitSyntax *syntax;
    SourceUnit described; /* a function for each definition; none yet has a graph */
    Control *controls;    /* alongside */
    IndexMap mentioned;   /* hashes of the names that are used otherwise than in a body's calls */
} UnitModel;

UnitModel model_unit(const Preprocessed *unit, const UnitSyntax *syntax, Arena *arena);

/* Only its file, and the reason. */
SourceUnit unmeasured_unit(const char *file, const char *reason, Arena *arena);
