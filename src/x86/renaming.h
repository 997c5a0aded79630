/* renaming.h - an instruction with other operands. Each of these decodes afresh, which is slow. The
 * result is empty if there is no such instruction. A 32-bit displacement stays one, so that the
 * linker can still fill it in. */
#pragma once

#include "x86/encode.h"

/* Reads `to` wherever it read `from`: as an operand, a base or an index. Empty if it also writes
 * `from`, or reads it implicitly or as a high byte. */
Encoding encode_reading(const Shape *shape, const uint8_t *bytes, Register from, Register to);

/* The same, but `from` may be written, and stays in the operands that are. */
Encoding encode_with_source(const Shape *shape, const uint8_t *bytes, Register from, Register to);

/* Has `to` wherever it had `from`. Empty if it uses `from` implicitly or as a high byte. */
Encoding encode_renamed(const Shape *shape, const uint8_t *bytes, Register from, Register to);

/* How many of the register's low bytes the instruction depends on; 0 if it does not read it. */
uint8_t widest_read(const Shape *shape, const uint8_t *bytes, Register reg);

/* With a register, or a number, in place of operand 0 or 1. */
Encoding encode_with_register(const Shape *shape, const uint8_t *bytes, uint32_t operand,
                              Register reg);
Encoding encode_with_immediate(const Shape *shape, const uint8_t *bytes, uint32_t operand,
                               int64_t value);

/* With as few bytes as will do, also in the displacement. */
Encoding encode_shortest(const Shape *shape, const uint8_t *bytes);
