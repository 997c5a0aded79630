/* heads.h - the part of an optimized function that its callers may take in: the hot blocks from its
 * entry on that make no call and leave the stack alone. They need no frame of their own, so the
 * caller's unwind state holds for them. Where they would have jumped to another function, or to the
 * rest of their own, a head calls that code instead. */
#pragma once

#include "passes/pass.h"

enum { HEAD_CALLS = 1 << 24 };

/* Block 0 is the entry, and after one with no edges the function has returned. The counts are for
 * HEAD_CALLS calls. */
struct Head {
    VEC(Block) blocks;
    VEC(Edge) edges;
    uint32_t size;           /* in bytes, without what never ran */
    double saved;            /* taken jumps, calls and returns, for each call */
    double left;             /* the share of calls that go on in the function's own copy */
    double misfit;           /* see code/verify.h */
    uint64_t taken_branches; /* by these blocks, as they lie in the function's own copy */
};

/* Whether a call that ran so often could be worth a head, given the size of the whole callee. */
bool may_want_head(const ModuleView *module, uint64_t count, uint64_t callee_size);

/* After the last pass; it notes the side entries in the function. NULL if there is no gain in one.
 * The head lives in `kept`, and as long as the program's decoders. */
const Head *take_head(Function *function, Arena *kept);

/* The same from blocks that are as a head has them, with counts on any scale. */
const Head *head_from_blocks(Function *blocks);

/* Adds the jump that goes where a call does, or the reverse. */
void add_other_transfer(Snippet *snippet, const Instruction *transfer);

/* Of a block that ends with a call or a tail call, which inline_head replaces. */
bool can_take_head(const Block *block);
void inline_head(PassRun *run, BlockId id, const Head *head);
