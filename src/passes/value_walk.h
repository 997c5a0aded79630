/* value_walk.h - one walk over the blocks that ran, which the passes of the group "values" share.
 *
 * Each block comes after those that lead to it. Where a loop comes round, what the loop may change
 * is dropped. A rewritten instruction is followed in its new form, so the knowledge is always that
 * of the code as it stands. */
#pragma once

#include "passes/knowledge.h"
#include "passes/pass.h"

typedef struct {
    PassRun *run;
    Valuer valuer;
    const Knowledge **at_end; /* by block; NULL if it was not walked */
    bool *is_unreachable;
    uint32_t *searched_for; /* by block: 1 + the last loop header whose search was there */
} ValueWalk;

/* Whether the function is hot enough for these passes. */
bool is_worth_valuing(const PassRun *run);

/* The caller frees the arena of its terms. */
Valuer valuer_open(const PassRun *run);

/* Changes nothing. Afterwards the run has its predecessors and loops. */
void walk_values(ValueWalk *walk, PassRun *run);
void value_walk_close(ValueWalk *walk);

/* EDGE_TAKEN or EDGE_NOT_TAKEN if the block ends in a branch whose way is known; else NO_INDEX. */
uint32_t known_way(const Valuer *valuer, const Knowledge *at_end, const Block *block);

/* Goes along the block's edge of that number. False if that cannot happen. */
bool knowledge_take_edge(const Valuer *valuer, Knowledge *known, const Block *block, uint32_t way);

/* An instruction that a pass may rewrite. Those behind it are as they were. */
typedef struct {
    PassRun *run;
    Valuer *valuer;
    Knowledge *known; /* before it */
    const Block *block;
    Instruction *instruction;
    const RegisterSet *live_after; /* it, and then each of those behind it */
    Evaluation evaluation;
    bool is_removed;
} Visit;

/* A rewriter must not make an instruction write another register, or a flag that is live. */
void rewrite_by_values(PassRun *run, void (*rewrite)(Visit *visit));

/* Does nothing, and returns false, if the encoding is empty. */
bool visit_replace(Visit *visit, Encoding encoding);
void visit_remove(Visit *visit);

/* The same for an instruction behind the visited one, which is no change of its own. */
void replace_instruction(Function *function, Instruction *instruction, Encoding encoding);

/* Whether all that matters of the instruction is `evaluation.whole`. */
bool visit_only_computes(const Visit *visit);

/* Whether it leaves everything that matters as it was. */
bool visit_is_idle(const Visit *visit);

/* Whether the value that the instruction finds in the register is of no use after it. */
bool visit_is_last_use(const Visit *visit, Register reg);
