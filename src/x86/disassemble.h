/* disassemble.h - an instruction as text, in Intel's syntax. */
#pragma once

#include "base/bytes.h"

enum { MAX_INSTRUCTION_TEXT = 256 };

/* Returns the length of the instruction that starts `code` and is loaded at `address`. If there is
 * none, it returns 0 and the text is "(bad)". */
uint8_t disassemble(Bytes code, uint64_t address, char text[MAX_INSTRUCTION_TEXT]);
