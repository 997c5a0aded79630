/* read_code.h - finds the code that the program treats as data: templates that it copies, ranges
 * that it sums up, and constants that happen to decode. A patch there would change the result. */
#pragma once

#include "code/program.h"

/* Gives it MARK_READ and a reason. `mentions` are the instructions that read code or move one of
 * its addresses into a register. Entries must have been decided. */
void rule_out_read_code(Program *program, const AddressVec *mentions, Arena *arena);
