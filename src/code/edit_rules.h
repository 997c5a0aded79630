/* edit_rules.h - which edits of single instructions leave a function that hone can still lay out,
 * link and unwind. They say nothing of whether it computes the same. */
#pragma once

#include "base/error.h"
#include "code/liveness.h"

typedef struct {
    const Function *function;
    RegisterSet unwinder_reads;
    VEC(int32_t) saved_slots; /* from the caller's stack pointer */
} EditRules;

EditRules edit_rules_for(const Liveness *liveness);

/* The first position in the block that hone has to keep as it is, up to the end. */
uint32_t first_fixed_position(const Block *block);

/* Each gives the reason if not. Of an instruction that is there: */
bool may_insert_before(const EditRules *rules, const Instruction *instruction, Error *err);
bool may_remove(const EditRules *rules, const Instruction *old, Error *err);

/* Of one that is to do the work of `old`, or else of nothing. `live` is what is live after it. */
bool may_add(const EditRules *rules, const Instruction *added, const Instruction *old,
             RegisterSet live, Error *err);
