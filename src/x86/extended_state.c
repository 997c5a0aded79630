#include "x86/extended_state.h"

#include "x86/zydis.h"

const Encoding RESET_X87 = {2, {0xdb, 0xe3}}; /* fninit */

/* The classes of instructions that can raise a floating-point exception. */
static bool is_arithmetic(const ZydisDecodedInstruction *in)
{
    switch (in->meta.exception_class) {
    case ZYDIS_EXCEPTION_CLASS_SSE2:
    case ZYDIS_EXCEPTION_CLASS_SSE3:
    case ZYDIS_EXCEPTION_CLASS_AVX2:
    case ZYDIS_EXCEPTION_CLASS_AVX3:
    case ZYDIS_EXCEPTION_CLASS_AVX11:
    case ZYDIS_EXCEPTION_CLASS_E2:
    case ZYDIS_EXCEPTION_CLASS_E2NF:
    case ZYDIS_EXCEPTION_CLASS_E3:
    case ZYDIS_EXCEPTION_CLASS_E3NF:
    case ZYDIS_EXCEPTION_CLASS_E11:
    case ZYDIS_EXCEPTION_CLASS_E11NF:
        return true;
    default:
        return false;
    }
}

static void add_register(ExtendedUse *use, const ZydisDecodedInstruction *in,
                         const ZydisDecodedOperand *operand)
{
    ZydisRegister reg = operand->reg.value;
    ZydisRegisterClass kind = ZydisRegisterGetClass(reg);
    bool is_vector =
        kind == ZYDIS_REGCLASS_XMM || kind == ZYDIS_REGCLASS_YMM || kind == ZYDIS_REGCLASS_ZMM;
    use->uses_avx |= (is_vector && in->encoding != ZYDIS_INSTRUCTION_ENCODING_LEGACY) ||
                     kind == ZYDIS_REGCLASS_MASK;
    use->uses_x87 |= kind == ZYDIS_REGCLASS_X87 || kind == ZYDIS_REGCLASS_MMX;
    use->uses_mxcsr |= reg == ZYDIS_REGISTER_MXCSR;
    if (is_vector && (operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE))
        use->written |= (VectorSet)(1U << ZydisRegisterGetId(reg));
}

/* These name none of the registers that they change. */
static void add_unnamed(ExtendedUse *use, const ZydisDecodedInstruction *in)
{
    bool zeroes =
        in->mnemonic == ZYDIS_MNEMONIC_VZEROUPPER || in->mnemonic == ZYDIS_MNEMONIC_VZEROALL;
    bool loads_all = in->meta.category == ZYDIS_CATEGORY_XSAVE ||
                     in->mnemonic == ZYDIS_MNEMONIC_FXRSTOR ||
                     in->mnemonic == ZYDIS_MNEMONIC_FXRSTOR64;
    use->written |= zeroes || loads_all ? ALL_VECTORS : 0;
    use->uses_avx |= zeroes || in->meta.category == ZYDIS_CATEGORY_XSAVE;
    use->uses_x87 |=
        loads_all || in->meta.isa_ext == ZYDIS_ISA_EXT_X87 || in->meta.isa_ext == ZYDIS_ISA_EXT_MMX;
}

void add_extended_use(ExtendedUse *use, const Shape *shape, const uint8_t *bytes)
{
    Decoded decoded;
    const ZydisDecodedInstruction *in = &decoded.instruction;
    if (!decode_fully(bytes, shape->length, &decoded))
        return;
    for (size_t i = 0; i < in->operand_count; i++)
        if (decoded.operands[i].type == ZYDIS_OPERAND_TYPE_REGISTER)
            add_register(use, in, &decoded.operands[i]);
    add_unnamed(use, in);
    use->uses_mxcsr |= is_arithmetic(in);
    use->uses_direction |= in->meta.category == ZYDIS_CATEGORY_STRINGOP ||
                           in->mnemonic == ZYDIS_MNEMONIC_CLD || in->mnemonic == ZYDIS_MNEMONIC_STD;
}

void merge_extended_use(ExtendedUse *use, const ExtendedUse *more)
{
    use->written |= more->written;
    use->uses_avx |= more->uses_avx;
    use->uses_x87 |= more->uses_x87;
    use->uses_mxcsr |= more->uses_mxcsr;
    use->uses_direction |= more->uses_direction;
}

static ZydisRegister written_register(const ZydisDecodedOperand *operand)
{
    ZydisRegister reg = operand->reg.value;
    if (operand->type != ZYDIS_OPERAND_TYPE_REGISTER ||
        !(operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) ||
        general_register(reg) != NO_REGISTER || ZydisRegisterGetClass(reg) == ZYDIS_REGCLASS_FLAGS)
        return ZYDIS_REGISTER_NONE;
    ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, reg);
    return whole ? whole : reg;
}

static bool writes_register(const Decoded *decoded, ZydisRegister reg)
{
    for (size_t i = 0; i < decoded->instruction.operand_count; i++)
        if (written_register(&decoded->operands[i]) == reg)
            return true;
    return false;
}

static ZydisAccessedFlagsMask written_control_flags(const ZydisDecodedInstruction *in)
{
    const ZydisAccessedFlags *flags = in->cpu_flags;
    return (flags ? flags->modified | flags->set_0 | flags->set_1 | flags->undefined : 0) &
           ~(ZYDIS_CPUFLAG_CF | ZYDIS_CPUFLAG_PF | ZYDIS_CPUFLAG_AF | ZYDIS_CPUFLAG_ZF |
             ZYDIS_CPUFLAG_SF | ZYDIS_CPUFLAG_OF);
}

const char *find_other_write(const Shape *shape, const uint8_t *bytes, const Shape *other,
                             const uint8_t *other_bytes)
{
    Decoded first, second = {0};
    ExtendedUse first_use = {0}, second_use = {0};
    if (!decode_fully(bytes, shape->length, &first))
        return NULL;
    if (other && decode_fully(other_bytes, other->length, &second))
        add_unnamed(&second_use, &second.instruction);
    for (size_t i = 0; i < first.instruction.operand_count; i++) {
        ZydisRegister reg = written_register(&first.operands[i]);
        if (reg && !writes_register(&second, reg))
            return ZydisRegisterGetString(first.operands[i].reg.value);
    }
    if (written_control_flags(&first.instruction) & ~written_control_flags(&second.instruction))
        return "a control flag";
    add_unnamed(&first_use, &first.instruction);
    if (first_use.written & ~second_use.written)
        return "every vector register";
    return first_use.uses_x87 && !second_use.uses_x87 ? "the x87 state" : NULL;
}

Encoding encode_state(StateForm form, uint32_t vector, int32_t offset)
{
    /* For a vector register below xmm8, and for one from there up. */
    static const struct {
        Encoding opcodes[2];
        uint8_t extension; /* takes the vector's place */
    } forms[] = {
        [STATE_SAVE_VECTOR] = {{{2, {0x0f, 0x11}}, {3, {0x44, 0x0f, 0x11}}}, 0},
        [STATE_LOAD_VECTOR] = {{{2, {0x0f, 0x10}}, {3, {0x44, 0x0f, 0x10}}}, 0},
        [STATE_SAVE_WIDE_VECTOR] = {{{3, {0xc5, 0xfc, 0x11}}, {3, {0xc5, 0x7c, 0x11}}}, 0},
        [STATE_LOAD_WIDE_VECTOR] = {{{3, {0xc5, 0xfc, 0x10}}, {3, {0xc5, 0x7c, 0x10}}}, 0},
        [STATE_SAVE_MXCSR] = {{{2, {0x0f, 0xae}}}, 3},
        [STATE_LOAD_MXCSR] = {{{2, {0x0f, 0xae}}}, 2},
        [STATE_SAVE_LEGACY] = {{{3, {0x48, 0x0f, 0xae}}}, 0},
        [STATE_LOAD_LEGACY] = {{{3, {0x48, 0x0f, 0xae}}}, 1},
        [STATE_SAVE_ALL] = {{{3, {0x48, 0x0f, 0xae}}}, 4},
        [STATE_LOAD_ALL] = {{{3, {0x48, 0x0f, 0xae}}}, 5},
    };
    enum { LOW_VECTORS = 8, LOAD_OPCODE_BYTES = 2 };
    Encoding encoding = forms[form].opcodes[vector / LOW_VECTORS];
    Encoding load = encode_memory(MEMORY_LOAD, vector % LOW_VECTORS + forms[form].extension,
                                  memory_at(RSP, offset));
    uint8_t operand_bytes = load.length - LOAD_OPCODE_BYTES;
    memcpy(encoding.bytes + encoding.length, load.bytes + LOAD_OPCODE_BYTES, operand_bytes);
    encoding.length += operand_bytes;
    return encoding;
}
