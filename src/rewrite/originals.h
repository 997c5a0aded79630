/* originals.h - what becomes of the original code, once functions have their copies. */
#pragma once

#include "rewrite/copier.h"
#include "rewrite/rewrite.h"

CodeTally tally_code(Copier *copier);

/* Over the code that nothing should run any more, but for the patches. Returns their bytes. */
uint64_t plan_traps(Copier *copier, LinkInput *input);
