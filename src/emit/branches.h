/* branches.h - decides which jumps an order of blocks needs, makes each as short as it can be, and
 * so finds every block's offset. */
#pragma once

#include "emit/copy.h"

typedef enum { JUMP_ALWAYS, JUMP_IF, JUMP_COUNTED } JumpKind;

typedef struct {
    uint64_t address; /* in the module, if `to` is NO_INDEX */
    BlockId to;
    FrameState frame;
    uint8_t kind, condition;
    bool is_short;
} Jump;

typedef struct {
    Place place;
    uint32_t body_size; /* without the jumps */
    uint32_t jump_count;
    Jump jumps[2];
} PlacedBlock;

typedef struct {
    PlacedBlock *blocks;             /* by BlockId */
    IndexVec parts[CODE_PART_COUNT]; /* the blocks that are written */
    uint64_t taken_branches;
} BranchPlan;

BranchPlan plan_branches(const Function *function);

/* A counted branch that is not short goes to a long jump, which a short jump steps over. */
uint32_t jump_size(const Block *block, const Jump *jump);
