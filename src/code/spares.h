/* spares.h - where a module keeps to the usual conventions for registers, so that new code may too.
 *
 * No convention has a result in the spare registers, r10 and r11. But r10 carries a nested
 * function's static chain, -fipa-ra callers keep values in both, and assembly code does as it
 * likes. So each use needs evidence from the module's own code. A call to unknown code that returns
 * is taken to change both. */
#pragma once

#include "code/program.h"

/* The arrays go by region, and take in all that the function calls. */
typedef struct {
    RegisterSet *spoilt;  /* spares whose old value it does not read, and may already change */
    RegisterSet *unkept;  /* those, and the unread spares that no direct caller has a use for */
    RegisterSet *unsaved; /* callee-saved registers that it may leave changed */
    RegisterSet taken_by_pointers; /* spares and flags that a function with a known address reads */
} Spares;

Spares find_spares(Program *program, Arena *arena);
