/* import_guards.h - the guard of code/bindings.h, for the two passes that put it before a call. */
#pragma once

#include "passes/pass.h"
#include "passes/providers.h"

/* The psABI leaves it to the PLT. Past a guard, it holds what the slot does. */
#define GUARD_REGISTER R11

/* A call or a jump through a slot, by way of a stub or not. */
typedef struct {
    BlockId block;
    uint64_t slot;
    Export guess;
} ImportCall;

typedef VEC(ImportCall) ImportCallVec;

/* Those that are hot, have a guess and can have a guard. There are none in a file. */
ImportCallVec find_import_calls(const PassRun *run);

/* Returns the block that runs if the slot equals that cell, and that has all the counts. It holds
 * only a call or a jump to the CELL_TARGET. */
BlockId guard_import_call(Function *function, const ImportCall *call, CellKind expected);
