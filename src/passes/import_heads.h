/* import_heads.h - the head of a function in another module, as that module's file has it.
 *
 * It finds that module's data and the rest of the function by their distance from the entry, which
 * GUARD_REGISTER holds. The rest is the original code, and is entered only where a jump led, since
 * no patch covers such a place. */
#pragma once

#include "passes/heads.h"
#include "passes/import_guards.h"

/* NULL if it has none. It lives in the caller's arena. */
const Head *read_import_head(const Function *caller, Export callee);
