/* counter_code.h - what the counting passes share: where a counter's code fits, and that code. */
#pragma once

#include "code/edit.h"
#include "code/liveness.h"

/* In plain increments. */
#define SAVED_FLAGS_COST 6.0F
#define ADDED_JUMP_COST 1.5F

typedef struct {
    uint32_t position;
    bool saves_flags;
} Spot;

/* The block's start, but after an endbr64. */
Spot first_spot(const Block *block);

/* The earliest place in the block where code may change `flags`. Being early, it also counts a run
 * that is cut off inside the block. None of the block's edges may be newer than `liveness`. */
Spot find_spot(const Liveness *liveness, const Block *block, RegisterSet flags);
Spot find_spot_from(const Liveness *liveness, const Block *block, uint32_t first,
                    RegisterSet flags);

/* The same in the block that splitting the edge would give. */
Spot spot_on_edge(const Liveness *liveness, const Edge *edge, RegisterSet flags);

/* What is added between these two may change the flags that the spot was chosen for, and with
 * `uses_stack` may push. */
Snippet spot_open(Function *function, BlockId id, Spot spot, bool uses_stack);
void spot_close(Snippet *snippet, BlockId id, Spot spot, bool uses_stack);

/* For an instruction with REFERENCE_COUNTER. `index` may be NO_REGISTER. */
MemoryOperand counter_operand(Register index);

void snippet_increment(Snippet *snippet, uint32_t counter, Register index);
void add_counter(Function *function, BlockId id, Spot spot, uint32_t counter);
