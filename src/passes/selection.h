/* selection.h - code that runs both arms of a branch, and keeps the results of the right one. */
#pragma once

#include "passes/pass.h"

enum { MAX_ARM_INSTRUCTIONS = 4 };

/* Each instruction sets one register from registers and numbers. There may be none. */
typedef struct {
    Instruction instructions[MAX_ARM_INSTRUCTIONS];
    uint32_t count;
    uint8_t condition;         /* under which it runs */
    RegisterSet live;          /* at its start */
    RegisterSet reads, writes; /* flags too */
} Arm;

typedef struct {
    const Block *head; /* ends in the branch */
    Arm arms[2];
    RegisterSet live;   /* where they meet */
    RegisterSet narrow; /* registers whose upper halves are clear at the branch */
} Fork;

/* Code in place of the head's last `replaced` instructions. */
typedef struct {
    Snippet code;
    uint32_t replaced;
} Selection;

/* False if the registers or the flags that it takes are not free. */
bool write_selection(PassRun *run, const Fork *fork, Selection *selection);

/* Those that are not live, and that the unwinder does not take for the caller's. */
RegisterSet spare_registers(const Function *function, FrameState frame, RegisterSet live);

static inline bool unwinds_alike(FrameState a, FrameState b)
{
    return a.row == b.row && a.stack_shift == b.stack_shift;
}

/* Whether it always leaves the register's upper half clear. */
bool writes_narrowly(const Instruction *instruction, Register reg);
