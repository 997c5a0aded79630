/* liveness.h - which registers and flags may still be read. */
#pragma once

#include "code/function.h"

typedef enum {
    /* Callers and callees may read any general register: -fipa-ra and assembly code do. Flags
     * cross calls and returns only where the survey saw them do so. */
    LIVENESS_SAFE,
    /* Only this function's own instructions read anything. */
    LIVENESS_OWN_READS,
    /* As LIVENESS_SAFE, with what only matters once code is removed or moved: what the unwinder
     * reads, what a fault hands to a landing pad, and what the original may go on with. */
    LIVENESS_COMPLETE,
} LivenessKind;

typedef struct {
    const Function *function;
    LivenessKind kind;
    RegisterSet *at_start; /* of each block that existed when it was computed */
    RegisterSet always;    /* live throughout */
} Liveness;

Liveness liveness_compute(const Function *function, LivenessKind kind);

RegisterSet live_at_end(const Liveness *liveness, const Block *block);

/* What is live before an instruction, given what is live after it. */
RegisterSet live_before(const Liveness *liveness, const Instruction *instruction,
                        RegisterSet after);

/* Before the block's instruction number `position`, or at its end. */
RegisterSet live_at(const Liveness *liveness, const Block *block, uint32_t position);

/* The same for every position, in the function's arena. */
const RegisterSet *live_throughout(const Liveness *liveness, const Block *block);
