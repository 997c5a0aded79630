/* waves.h - a function can take in only callees that are done, so functions are optimized in waves,
 * each of which may call those before it. */
#pragma once

#include "passes/pass.h"

typedef VEC(IndexVec) Waves;

/* `profiles` go by region number. A cycle of calls is cut where a search first meets it. Sets
 * `is_wanted` for each function whose head a later wave may want. */
Waves plan_waves(const Program *program, const IndexVec *functions,
                 const ProfileFunction *const *profiles, const ModuleView *view, bool *is_wanted,
                 Arena *arena);
