/* edge_counts.h - counts of branches and straight runs, as graphs with counts that add up. */
#pragma once

#include "import/importer.h"

/* Turns a module that has only branches and ranges, in any of its functions, into one of mode
 * PROFILE_BURST that lives in `arena`. A branch to the next instruction is one not taken. Fails if
 * the counts do not fit the code of the file at the module's path. */
bool count_graphs(Importer *importer, ProfileModule *module, Arena *arena, Error *err);
