/* structure.h - what lets a function's counts outlive an edit or a change of compiler. */
#pragma once

#include "source/columns.h"
#include "source/control.h"

/* Sets the function's hash, regions and branches. The arms have the numbers of control's edges. */
void describe_structure(SourceFunction *function, const Syntax *body, const Control *control,
                        const TokenSource *sources, Arena *arena);
