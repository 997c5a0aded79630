#include "x86/operands.h"

#include "x86/zydis.h"

/* Where an operand's value is, in other instructions of the shape. */
typedef enum {
    VALUE_FIXED,
    VALUE_TARGET,
    VALUE_DISPLACEMENT,
    VALUE_SIGNED,
    VALUE_UNSIGNED,
    VALUE_REGISTER, /* the high half of the last byte numbers a vector register */
} ValueSource;

typedef struct {
    FullOperand operand;
    uint8_t source, multiplier;
    uint8_t offset, size; /* of an immediate */
} Pattern;

struct ShapeOperands {
    uint32_t count;
    Pattern items[];
};

uint8_t name_register(ZydisRegister reg)
{
    Register general = general_register(reg);
    if (general != NO_REGISTER)
        return general == RIP ? NAMED_RIP : (uint8_t)general;
    switch (ZydisRegisterGetClass(reg)) {
    case ZYDIS_REGCLASS_FLAGS:
        return NAMED_FLAGS;
    case ZYDIS_REGCLASS_XMM:
    case ZYDIS_REGCLASS_YMM:
    case ZYDIS_REGCLASS_ZMM:
        return (uint8_t)(NAMED_VECTOR + ZydisRegisterGetId(reg));
    default:
        return reg == ZYDIS_REGISTER_NONE ? NAMED_NONE : NAMED_OTHER;
    }
}

ZydisRegister named_register(uint8_t name, uint32_t size)
{
    if (name >= NAMED_VECTOR && name < NAMED_OTHER) {
        ZydisRegister first = size <= 16   ? ZYDIS_REGISTER_XMM0
                              : size <= 32 ? ZYDIS_REGISTER_YMM0
                                           : ZYDIS_REGISTER_ZMM0;
        return first + (name - NAMED_VECTOR);
    }
    switch (name < REGISTER_COUNT ? size : 0) {
    case sizeof(uint8_t):
        return name < RSP ? ZYDIS_REGISTER_AL + name : ZYDIS_REGISTER_SPL + (name - RSP);
    case sizeof(uint16_t):
        return ZYDIS_REGISTER_AX + name;
    case sizeof(uint32_t):
        return ZYDIS_REGISTER_EAX + name;
    case sizeof(uint64_t):
        return ZYDIS_REGISTER_RAX + name;
    default:
        return ZYDIS_REGISTER_NONE;
    }
}

static void describe_register(FullOperand *operand, ZydisRegister reg)
{
    operand->reg = name_register(reg);
    operand->is_high_byte = is_high_byte(reg);
    if (!operand->is_high_byte && named_register(operand->reg, operand->size) != reg)
        operand->exact = (uint16_t)reg;
}

static void describe_memory(Pattern *pattern, const ZydisDecodedOperand *operand, uint8_t scale)
{
    bool is_accessed =
        operand->mem.type == ZYDIS_MEMOP_TYPE_MEM || operand->mem.type == ZYDIS_MEMOP_TYPE_VSIB;
    pattern->operand.form = is_accessed ? FORM_MEMORY : FORM_ADDRESS;
    pattern->operand.reg = name_register(operand->mem.base);
    pattern->operand.index = name_register(operand->mem.index);
    pattern->operand.scale = operand->mem.scale;
    if (operand->mem.type == ZYDIS_MEMOP_TYPE_VSIB)
        pattern->operand.exact = (uint16_t)operand->mem.index;
    if (operand->mem.segment == ZYDIS_REGISTER_FS || operand->mem.segment == ZYDIS_REGISTER_GS)
        pattern->operand.segment =
            operand->mem.segment == ZYDIS_REGISTER_FS ? SEGMENT_FS : SEGMENT_GS;
    pattern->source = pattern->operand.reg == NAMED_RIP ? VALUE_TARGET : VALUE_DISPLACEMENT;
    pattern->multiplier = scale;
}

static void describe_immediate(Pattern *pattern, const ZydisDecodedInstruction *in,
                               const ZydisDecodedOperand *operand, uint32_t *immediates)
{
    pattern->operand.form = FORM_IMMEDIATE;
    pattern->operand.value = operand->imm.value.s;
    if (operand->encoding == ZYDIS_OPERAND_ENCODING_NONE || *immediates == COUNT(in->raw.imm))
        return;
    pattern->offset = in->raw.imm[*immediates].offset;
    pattern->size = in->raw.imm[(*immediates)++].size / 8;
    if (operand->imm.is_relative)
        pattern->source = VALUE_TARGET;
    else
        pattern->source = operand->imm.is_signed ? VALUE_SIGNED : VALUE_UNSIGNED;
}

static Pattern describe_operand(const Decoded *decoded, const uint8_t *bytes, uint32_t number,
                                uint32_t *immediates)
{
    const ZydisDecodedOperand *operand = &decoded->operands[number];
    Pattern pattern = {.operand = {
                           .size = operand->size / 8,
                           .form = FORM_REGISTER,
                           .reg = NAMED_NONE,
                           .index = NAMED_NONE,
                           .is_read = (operand->actions & ZYDIS_OPERAND_ACTION_MASK_READ) != 0,
                           .is_written = (operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) != 0,
                           .is_implicit = operand->visibility == ZYDIS_OPERAND_VISIBILITY_HIDDEN,
                       }};
    if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY)
        describe_memory(&pattern, operand, displacement_scale(decoded, bytes, number));
    else if (operand->type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
        describe_immediate(&pattern, &decoded->instruction, operand, immediates);
    else if (operand->encoding == ZYDIS_OPERAND_ENCODING_IS4)
        pattern.source = VALUE_REGISTER;
    else
        describe_register(&pattern.operand, operand->reg.value);
    pattern.operand.is_narrow = operand->type == ZYDIS_OPERAND_TYPE_MEMORY &&
                                decoded->instruction.address_width != 64 &&
                                operand->mem.base != ZYDIS_REGISTER_RSP;
    return pattern;
}

/* Zydis gives every AVX-512 instruction a mask. */
static bool is_absent_mask(const ZydisDecodedOperand *operand)
{
    return operand->encoding == ZYDIS_OPERAND_ENCODING_MASK &&
           operand->reg.value == ZYDIS_REGISTER_K0;
}

static const ShapeOperands *operands_of(OperandCache *cache, const Shape *shape,
                                        const uint8_t *bytes)
{
    uint32_t number = map_get(&cache->numbers, (uintptr_t)shape);
    if (number != NO_INDEX)
        return cache->shapes.items[number];

    Decoded decoded;
    uint32_t count =
        decode_fully(bytes, shape->length, &decoded) ? decoded.instruction.operand_count : 0;
    ShapeOperands *operands =
        arena_zeroed(&cache->arena, 1, sizeof *operands + count * sizeof(Pattern));
    for (uint32_t i = 0, immediates = 0; i < count; i++)
        if (!is_absent_mask(&decoded.operands[i]))
            operands->items[operands->count++] = describe_operand(&decoded, bytes, i, &immediates);
    map_put(&cache->arena, &cache->numbers, (uintptr_t)shape, cache->shapes.count);
    vec_push(&cache->arena, &cache->shapes, operands);
    return operands;
}

FullOperand instruction_operand(OperandCache *cache, const Shape *shape, const uint8_t *bytes,
                                uint64_t address, size_t index)
{
    const ShapeOperands *operands = operands_of(cache, shape, bytes);
    if (index >= operands->count)
        return (FullOperand){.reg = NAMED_NONE, .index = NAMED_NONE};
    const Pattern *pattern = &operands->items[index];
    FullOperand operand = pattern->operand;
    switch (pattern->source) {
    case VALUE_TARGET:
        operand.value = (int64_t)shape_target(shape, bytes, address);
        break;
    case VALUE_DISPLACEMENT:
        operand.value = shape_displacement(shape, bytes) * pattern->multiplier;
        break;
    case VALUE_SIGNED:
        operand.value = signed_field(bytes + pattern->offset, pattern->size);
        break;
    case VALUE_UNSIGNED:
        operand.value = 0;
        memcpy(&operand.value, bytes + pattern->offset, pattern->size);
        break;
    case VALUE_REGISTER:
        operand.reg = (uint8_t)(NAMED_VECTOR + (bytes[shape->length - 1] >> 4));
        break;
    default:
        break;
    }
    return operand;
}
