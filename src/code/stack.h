/* stack.h - a function's use of the stack, by its instructions and by its unwind rules. */
#pragma once

#include "code/function.h"

enum { CALLEE_SAVED = GENERAL_REGISTERS & ~CALLER_SAVED & ~REGISTER_BIT(RSP) };

extern const uint8_t DWARF_NUMBERS[REGISTER_COUNT];

/* The bytes that the instruction pushes, or minus those that it pops. False if it changes rsp in
 * any other way. A call counts as having returned. */
bool stack_growth(const Instruction *instruction, int32_t *bytes);

/* The distance from rsp to the caller's rsp, so 8 at the entry; or 0 if the rules do not tell. */
int32_t frame_depth(const Function *function, FrameState frame);

/* Whether the instruction names the top of the stack plus a constant. */
bool addresses_stack(const Instruction *instruction, int32_t *offset);

/* The first block in which the unwind rules disagree with what the code does to rsp or to the
 * callee-saved registers, or NO_INDEX. It does not judge where frame_depth cannot tell. */
BlockId find_frame_fault(const Function *function);
