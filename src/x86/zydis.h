/* zydis.h - what the files of this folder share about Zydis. No other folder includes it. */
#pragma once

#include <Zydis/Zydis.h>

#include "base/arena.h"
#include "x86/encode.h"

typedef struct {
    ZydisDecodedInstruction instruction;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
} Decoded;

static inline bool decode_fully(const uint8_t *bytes, size_t available, Decoded *decoded)
{
    ZydisDecoder zydis;
    ZydisDecoderInit(&zydis, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    return ZYAN_SUCCESS(
        ZydisDecoderDecodeFull(&zydis, bytes, available, &decoded->instruction, decoded->operands));
}

static inline Register general_register(ZydisRegister reg)
{
    ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, reg);
    if (reg == ZYDIS_REGISTER_RIP || reg == ZYDIS_REGISTER_EIP)
        return RIP;
    if (whole >= ZYDIS_REGISTER_RAX && whole <= ZYDIS_REGISTER_R15)
        return (Register)(whole - ZYDIS_REGISTER_RAX);
    return NO_REGISTER;
}

static inline uint32_t register_bits(ZydisRegister reg)
{
    return ZydisRegisterGetWidth(ZYDIS_MACHINE_MODE_LONG_64, reg);
}

static inline bool is_high_byte(ZydisRegister reg)
{
    return reg >= ZYDIS_REGISTER_AH && reg <= ZYDIS_REGISTER_BH;
}

/* To the names of operands.h, and back for a general or a vector register of `size` bytes. */
uint8_t name_register(ZydisRegister reg);
ZydisRegister named_register(uint8_t name, uint32_t size);

/* Decodes, and gives the request that would encode the same. */
bool request_for(const uint8_t *bytes, size_t length, Decoded *decoded,
                 ZydisEncoderRequest *request);

/* Empty on failure. The result should be read back, and its operands compared. */
Encoding encode_request(const ZydisEncoderRequest *request);
bool same_operand(const ZydisEncoderOperand *a, const ZydisEncoderOperand *b);

/* What the displacement of a memory operand is multiplied by; 0 if the operand has none. */
uint8_t displacement_scale(const Decoded *decoded, const uint8_t *bytes, uint32_t operand);

/* Sets the shape's accesses. */
void describe_accesses(Shape *shape, const Decoded *decoded, const uint8_t *bytes, Arena *arena);
