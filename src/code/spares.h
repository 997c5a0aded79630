/* spares.h - where new code may change r10 and r11. No convention has a result in them, but r10
 * carries a nested function's static chain, -fipa-ra callers keep values in both, and assembly code
 * does as it likes. So each use needs evidence from the module's own code. */
#pragma once

#include "code/program.h"

typedef struct {
    /* By region. Of `untaken`, the function and what it calls do not read the caller's value.
     * `spoilt` are those of them that it may already change, so that no caller keeps a value there.
     */
    RegisterSet *untaken, *spoilt;
    RegisterSet untaken_by_pointers; /* by every function whose address is known anywhere */
} Spares;

Spares find_spares(Program *program, Arena *arena);
