/* assembly.h - any instruction, from its mnemonic and its operands as operands.h gives them. */
#pragma once

#include "base/error.h"
#include "x86/encode.h"
#include "x86/operands.h"

enum { MAX_MNEMONIC_TEXT = 80, MAX_NAMED_OPERANDS = 10 };

/* The opcode's name among the words that say what the operands do not: "lock add", "rep stosq",
 * "vaddps {z} {1to16}". */
void write_mnemonic(const Shape *shape, const uint8_t *bytes, char text[MAX_MNEMONIC_TEXT]);

/* Whether it has a word of that kind that `other` lacks. */
bool has_other_modifier(const Shape *shape, const uint8_t *bytes, const Shape *other,
                        const uint8_t *other_bytes);

/* The result has been decoded again and found to be what was asked for. A distance from RIP is left
 * at zero. Direct jumps and calls are refused. */
bool encode_named(const char *mnemonic, const FullOperand *operands, size_t count,
                  Encoding *encoding, Error *err);
