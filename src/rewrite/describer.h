/* describer.h - a binary as a profile would describe it, without counting or rewriting it. */
#pragma once

#include "code/function.h"
#include "profile/profile.h"

typedef struct {
    Program program;
    ProfileModule module; /* has every function; its mode is for the caller to set */
    Arena *arena;
    Arena scratch[MAX_WORKERS], kept[MAX_WORKERS];
} Describer;

/* Gives `description`, which has the graph of `function`, its counts, calls and targets. It runs on
 * any thread, and may allocate in the function's arena. `index` is the function's in the module. */
typedef void FillCounts(void *context, uint32_t index, Function *function,
                        ProfileFunction *description);

/* `module` lives in `arena`, and outlasts the describer and the binary. */
bool describer_open(Describer *describer, const Module *binary, Arena *arena, Error *err);
void describer_close(Describer *describer);

/* Gives each of `functions` its graph, or else the reason why it has none. With no `fill`, the
 * counts are zero. */
void describer_draw(Describer *describer, const IndexVec *functions, FillCounts *fill,
                    void *context);

/* The number of the function that holds the address, perhaps in a cold fragment; or NO_INDEX. */
uint32_t describer_function_at(const Describer *describer, uint64_t address);
