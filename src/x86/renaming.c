/* renaming.c - the encodings that can be of any instruction, and so are left to Zydis. */
#include "x86/renaming.h"

#include "x86/zydis.h"

#define EACH_OPERAND(operand, request)                                                             \
    for (ZydisEncoderOperand *operand = (request)->operands;                                       \
         operand < (request)->operands + (request)->operand_count; operand++)

bool request_for(const uint8_t *bytes, size_t length, Decoded *decoded,
                 ZydisEncoderRequest *request)
{
    return decode_fully(bytes, length, decoded) &&
           ZYAN_SUCCESS(ZydisEncoderDecodedInstructionToEncoderRequest(
               &decoded->instruction, decoded->operands, decoded->instruction.operand_count_visible,
               request));
}

Encoding encode_request(const ZydisEncoderRequest *request)
{
    Encoding encoding = {0};
    ZyanUSize length = sizeof encoding.bytes;
    if (ZYAN_SUCCESS(ZydisEncoderEncodeInstruction(request, encoding.bytes, &length)))
        encoding.length = (uint8_t)length;
    return encoding;
}

bool same_operand(const ZydisEncoderOperand *a, const ZydisEncoderOperand *b)
{
    return a->type == b->type && a->reg.value == b->reg.value && a->imm.u == b->imm.u &&
           a->mem.base == b->mem.base && a->mem.index == b->mem.index &&
           a->mem.scale == b->mem.scale && a->mem.displacement == b->mem.displacement &&
           a->mem.size == b->mem.size;
}

/* The encoder has faults in rare forms, so its result is read back into `decoded`. Between rax and
 * a bare address, as of a thread-local variable, it picks a form that cuts the address to 32 bits.
 */
static Encoding encode_checked(const Shape *shape, const ZydisEncoderRequest *request,
                               Decoded *decoded)
{
    Encoding encoding = encode_request(request);
    ZydisEncoderRequest again;
    bool is_same = request_for(encoding.bytes, encoding.length, decoded, &again) &&
                   again.mnemonic == request->mnemonic && again.prefixes == request->prefixes &&
                   again.operand_count == request->operand_count &&
                   again.operand_size_hint == request->operand_size_hint &&
                   (decoded->instruction.address_width != 64) == shape->narrow_address;
    for (uint32_t i = 0; is_same && i < again.operand_count; i++)
        is_same = same_operand(&again.operands[i], &request->operands[i]);
    return is_same ? encoding : (Encoding){0};
}

static Encoding encode_like(const Shape *shape, const uint8_t *bytes, ZydisEncoderRequest *request)
{
    bool is_wide = shape->displacement_size == sizeof(int32_t);
    EACH_OPERAND (operand, request)
        if (is_wide && operand->type == ZYDIS_OPERAND_TYPE_MEMORY)
            operand->mem.displacement = INT32_MAX;
    Decoded decoded;
    Encoding encoding = encode_checked(shape, request, &decoded);
    if (encoding.length && is_wide && decoded.instruction.raw.disp.size)
        memcpy(encoding.bytes + decoded.instruction.raw.disp.offset,
               bytes + shape->displacement_offset, sizeof(int32_t));
    return encoding;
}

static uint32_t bits_read(const ZydisDecodedOperand *operand, Register reg)
{
    if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY && general_register(operand->mem.base) == reg)
        return register_bits(operand->mem.base);
    if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY && general_register(operand->mem.index) == reg)
        return register_bits(operand->mem.index);
    if (operand->type != ZYDIS_OPERAND_TYPE_REGISTER ||
        general_register(operand->reg.value) != reg ||
        !(operand->actions & ZYDIS_OPERAND_ACTION_MASK_READ))
        return 0;
    return is_high_byte(operand->reg.value) ? 16 : register_bits(operand->reg.value);
}

uint8_t widest_read(const Shape *shape, const uint8_t *bytes, Register reg)
{
    Decoded decoded;
    uint32_t bits = 0;
    if (!(shape->reads & REGISTER_BIT(reg)))
        return 0;
    if (shape->flow != FLOW_SYSTEM && decode_fully(bytes, shape->length, &decoded))
        for (uint32_t i = 0; i < decoded.instruction.operand_count; i++)
            bits = MAX(bits, bits_read(&decoded.operands[i], reg));
    uint8_t size = bits ? (uint8_t)(bits / 8) : WORD_BYTES;
    return shape->operation == OP_LOAD_ADDRESS ? MIN(size, shape->operands[0].size) : size;
}

static void rename_register(ZydisRegister *reg, Register from, Register to)
{
    if (general_register(*reg) == from)
        *reg = named_register((uint8_t)to, register_bits(*reg) / 8);
}

static Encoding rename_operands(const Shape *shape, const uint8_t *bytes, Register from,
                                Register to, bool also_written)
{
    Decoded decoded;
    ZydisEncoderRequest request;
    if (shape->flow == FLOW_SYSTEM || !request_for(bytes, shape->length, &decoded, &request))
        return (Encoding){0};
    for (uint32_t i = 0; i < decoded.instruction.operand_count; i++) {
        const ZydisDecodedOperand *operand = &decoded.operands[i];
        bool is_register = operand->type == ZYDIS_OPERAND_TYPE_REGISTER;
        if (!bits_read(operand, from) &&
            !(also_written && is_register && general_register(operand->reg.value) == from))
            continue;
        if (i >= request.operand_count || (is_register && is_high_byte(operand->reg.value)))
            return (Encoding){0};
        if (also_written || !(operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE))
            rename_register(&request.operands[i].reg.value, from, to);
        rename_register(&request.operands[i].mem.base, from, to);
        rename_register(&request.operands[i].mem.index, from, to);
    }
    return encode_like(shape, bytes, &request);
}

Encoding encode_with_source(const Shape *shape, const uint8_t *bytes, Register from, Register to)
{
    return rename_operands(shape, bytes, from, to, false);
}

Encoding encode_renamed(const Shape *shape, const uint8_t *bytes, Register from, Register to)
{
    return rename_operands(shape, bytes, from, to, true);
}

Encoding encode_reading(const Shape *shape, const uint8_t *bytes, Register from, Register to)
{
    return shape->writes & REGISTER_BIT(from) ? (Encoding){0}
                                              : encode_with_source(shape, bytes, from, to);
}

static Encoding encode_with(const Shape *shape, const uint8_t *bytes, uint32_t number,
                            ZydisEncoderOperand operand)
{
    Decoded decoded;
    ZydisEncoderRequest request;
    if (!request_for(bytes, shape->length, &decoded, &request) || number >= request.operand_count)
        return (Encoding){0};
    request.operands[number] = operand;
    return encode_like(shape, bytes, &request);
}

Encoding encode_with_register(const Shape *shape, const uint8_t *bytes, uint32_t operand,
                              Register reg)
{
    ZydisRegister sized = named_register((uint8_t)reg, shape->operands[operand].size);
    return encode_with(shape, bytes, operand,
                       (ZydisEncoderOperand){ZYDIS_OPERAND_TYPE_REGISTER, .reg.value = sized});
}

Encoding encode_with_immediate(const Shape *shape, const uint8_t *bytes, uint32_t operand,
                               int64_t value)
{
    return encode_with(shape, bytes, operand,
                       (ZydisEncoderOperand){ZYDIS_OPERAND_TYPE_IMMEDIATE, .imm.s = value});
}

Encoding encode_shortest(const Shape *shape, const uint8_t *bytes)
{
    Decoded decoded;
    ZydisEncoderRequest request;
    return request_for(bytes, shape->length, &decoded, &request)
               ? encode_checked(shape, &request, &decoded)
               : (Encoding){0};
}

static bool request_rebased(const Shape *shape, const uint8_t *bytes, Register base,
                            int32_t displacement, ZydisEncoderRequest *request)
{
    Decoded decoded;
    if (!request_for(bytes, shape->length, &decoded, request))
        return false;
    request->address_size_hint = ZYDIS_ADDRESS_SIZE_HINT_NONE;
    EACH_OPERAND (operand, request)
        if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY) {
            operand->mem.base = (ZydisRegister)(ZYDIS_REGISTER_RAX + base);
            operand->mem.index = ZYDIS_REGISTER_NONE;
            operand->mem.scale = 0;
            operand->mem.displacement = displacement;
        }
    return true;
}

Encoding encode_on_stack(const Shape *shape, const uint8_t *bytes)
{
    ZydisEncoderRequest request;
    return request_rebased(shape, bytes, RSP, 0, &request) ? encode_request(&request)
                                                           : (Encoding){0};
}

Encoding encode_rebased(const Shape *shape, const uint8_t *bytes, Register base,
                        int32_t displacement)
{
    Decoded decoded;
    ZydisEncoderRequest request;
    return request_rebased(shape, bytes, base, displacement, &request)
               ? encode_checked(shape, &request, &decoded)
               : (Encoding){0};
}
