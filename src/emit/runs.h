/* runs.h - which instructions of the module the bytes of a copy stand for. */
#pragma once

#include "code/function.h"

typedef enum {
    RUN_COPIED,   /* what starts at the origin, at its old distances, up to jumps and padding */
    RUN_REPLACED, /* all of it takes the place of the one instruction at the origin */
    RUN_INLINED,  /* the same for a call: the block by which a head is entered */
    RUN_ADDED,    /* all of it counts as that instruction, but is not where that starts */
} RunKind;

/* It ends where the next one starts. What lies between the originals of two runs in one block has
 * been taken out. */
typedef struct {
    uint64_t origin;
    uint32_t offset;
    uint8_t part, kind;
    bool starts_block;
} Run;

typedef VEC(Run) RunVec;

/* By block; NULL if the function has no inlined code. */
const bool *find_head_entries(const Function *function);

/* Appends the block's runs. `start` says where it lies, and `has_jumps` if any are written for it.
 */
void note_runs(const Function *function, const Block *block, Run start, bool has_jumps,
               RunVec *runs);
