#include "x86/assembly.h"

#include "base/prefixes.h"
#include "x86/zydis.h"

/* ---- Mnemonics ---- */

typedef enum { PREFIX, ZEROING, NO_EXCEPTIONS, ROUNDING, BROADCAST } ModifierKind;

typedef struct {
    const char *word;
    ModifierKind kind;
    uint64_t value;
} Modifier;

static const Modifier MODIFIERS[] = {
    {"lock", PREFIX, ZYDIS_ATTRIB_HAS_LOCK},
    {"rep", PREFIX, ZYDIS_ATTRIB_HAS_REP},
    {"repe", PREFIX, ZYDIS_ATTRIB_HAS_REPE},
    {"repne", PREFIX, ZYDIS_ATTRIB_HAS_REPNE},
    {"{z}", ZEROING, true},
    {"{sae}", NO_EXCEPTIONS, true},
    {"{rn}", ROUNDING, ZYDIS_ROUNDING_MODE_RN},
    {"{rd}", ROUNDING, ZYDIS_ROUNDING_MODE_RD},
    {"{ru}", ROUNDING, ZYDIS_ROUNDING_MODE_RU},
    {"{rz}", ROUNDING, ZYDIS_ROUNDING_MODE_RZ},
    {"{1to2}", BROADCAST, ZYDIS_BROADCAST_MODE_1_TO_2},
    {"{1to4}", BROADCAST, ZYDIS_BROADCAST_MODE_1_TO_4},
    {"{1to8}", BROADCAST, ZYDIS_BROADCAST_MODE_1_TO_8},
    {"{1to16}", BROADCAST, ZYDIS_BROADCAST_MODE_1_TO_16},
    {"{1to32}", BROADCAST, ZYDIS_BROADCAST_MODE_1_TO_32},
};

static bool has_modifier(const ZydisEncoderRequest *request, const Modifier *modifier)
{
    switch (modifier->kind) {
    case PREFIX:
        return request->prefixes & modifier->value;
    case ZEROING:
        return request->evex.zeroing_mask;
    case NO_EXCEPTIONS:
        return request->evex.sae;
    case ROUNDING:
        return request->evex.rounding == modifier->value;
    default:
        return request->evex.broadcast == modifier->value;
    }
}

static void add_modifier(ZydisEncoderRequest *request, const Modifier *modifier)
{
    request->prefixes |= modifier->kind == PREFIX ? modifier->value : 0;
    request->evex.zeroing_mask |= modifier->kind == ZEROING;
    request->evex.sae |= modifier->kind == NO_EXCEPTIONS || modifier->kind == ROUNDING;
    if (modifier->kind == ROUNDING)
        request->evex.rounding = (ZydisRoundingMode)modifier->value;
    if (modifier->kind == BROADCAST)
        request->evex.broadcast = (ZydisBroadcastMode)modifier->value;
}

/* A bit for each. */
static uint32_t modifiers_in(const ZydisEncoderRequest *request)
{
    uint32_t set = 0;
    for (uint32_t i = 0; i < COUNT(MODIFIERS); i++)
        set |= (uint32_t)has_modifier(request, &MODIFIERS[i]) << i;
    return set;
}

static uint32_t modifiers_of(const Shape *shape, const uint8_t *bytes)
{
    Decoded decoded;
    ZydisEncoderRequest request;
    return request_for(bytes, shape->length, &decoded, &request) ? modifiers_in(&request) : 0;
}

bool has_other_modifier(const Shape *shape, const uint8_t *bytes, const Shape *other,
                        const uint8_t *other_bytes)
{
    uint32_t set = modifiers_of(shape, bytes);
    return set && (set & ~modifiers_of(other, other_bytes));
}

void write_mnemonic(const Shape *shape, const uint8_t *bytes, char text[MAX_MNEMONIC_TEXT])
{
    uint32_t set = modifiers_of(shape, bytes);
    char *end = text;
    for (uint32_t i = 0; i < COUNT(MODIFIERS); i++)
        if ((set >> i & 1) && MODIFIERS[i].kind == PREFIX)
            end = stpcpy(stpcpy(end, MODIFIERS[i].word), " ");
    end = stpcpy(end, ZydisMnemonicGetString((ZydisMnemonic)shape->opcode));
    for (uint32_t i = 0; i < COUNT(MODIFIERS); i++)
        if ((set >> i & 1) && MODIFIERS[i].kind != PREFIX)
            end = stpcpy(stpcpy(end, " "), MODIFIERS[i].word);
}

static bool is_word(const char *name, const char *word, size_t length)
{
    return *name == *word && spells(word, length, name);
}

static bool take_word(ZydisEncoderRequest *request, const char *word, size_t length)
{
    for (const Modifier *modifier = MODIFIERS; modifier < MODIFIERS + COUNT(MODIFIERS); modifier++)
        if (is_word(modifier->word, word, length)) {
            add_modifier(request, modifier);
            return true;
        }
    for (uint32_t i = 1; !request->mnemonic && i <= ZYDIS_MNEMONIC_MAX_VALUE; i++)
        if (is_word(ZydisMnemonicGetString((ZydisMnemonic)i), word, length)) {
            request->mnemonic = (ZydisMnemonic)i;
            return true;
        }
    return false;
}

static bool take_mnemonic(ZydisEncoderRequest *request, const char *text)
{
    for (size_t length; *(text += strspn(text, " ")); text += length)
        if (!take_word(request, text, length = strcspn(text, " ")))
            return false;
    return request->mnemonic != ZYDIS_MNEMONIC_INVALID;
}

/* ---- Operands ---- */

/* `exact` counts only while the operand's other members still fit it. */
static ZydisRegister register_of(const FullOperand *operand)
{
    ZydisRegister exact = (ZydisRegister)operand->exact;
    if (exact && exact <= ZYDIS_REGISTER_MAX_VALUE && name_register(exact) == operand->reg &&
        (operand->reg == NAMED_OTHER || 8U * operand->size < register_bits(exact)))
        return exact;
    if (operand->is_high_byte && operand->size == 1 && operand->reg <= RBX)
        return ZYDIS_REGISTER_AH + operand->reg;
    return named_register(operand->reg, operand->size);
}

static bool take_memory(ZydisEncoderOperand *to, const FullOperand *operand, bool is_address)
{
    uint16_t size = operand->is_narrow ? sizeof(uint32_t) : sizeof(uint64_t);
    ZydisRegister exact = (ZydisRegister)MIN(operand->exact, ZYDIS_REGISTER_MAX_VALUE);
    bool has_index = operand->index != NAMED_NONE && (operand->scale || operand->index != RAX);
    to->type = ZYDIS_OPERAND_TYPE_MEMORY;
    to->mem.size = is_address ? size : operand->size;
    to->mem.base =
        operand->reg == NAMED_RIP ? ZYDIS_REGISTER_RIP : named_register(operand->reg, size);
    to->mem.displacement = operand->reg == NAMED_RIP ? 0 : operand->value;
    if (has_index) {
        to->mem.scale = operand->scale;
        to->mem.index = operand->index >= NAMED_VECTOR && name_register(exact) == operand->index
                            ? exact
                            : named_register(operand->index, size);
    }
    return (to->mem.base || operand->reg == NAMED_NONE) && (to->mem.index || !has_index);
}

/* The prefixes of an address also hold for an implicit operand. */
static bool take_operand(ZydisEncoderRequest *request, const FullOperand *operand)
{
    if (operand->segment)
        request->prefixes |= operand->segment == SEGMENT_FS ? ZYDIS_ATTRIB_HAS_SEGMENT_FS
                                                            : ZYDIS_ATTRIB_HAS_SEGMENT_GS;
    if (operand->is_narrow)
        request->address_size_hint = ZYDIS_ADDRESS_SIZE_HINT_32;
    else if (operand->form >= FORM_MEMORY && !request->address_size_hint)
        request->address_size_hint = ZYDIS_ADDRESS_SIZE_HINT_64;
    if (operand->is_implicit)
        return true;
    if (request->operand_count == ZYDIS_ENCODER_MAX_OPERANDS)
        return false;
    ZydisEncoderOperand *to = &request->operands[request->operand_count++];
    if (operand->form == FORM_REGISTER) {
        *to = (ZydisEncoderOperand){ZYDIS_OPERAND_TYPE_REGISTER, .reg.value = register_of(operand)};
        return to->reg.value != ZYDIS_REGISTER_NONE;
    }
    if (operand->form == FORM_IMMEDIATE) {
        *to = (ZydisEncoderOperand){ZYDIS_OPERAND_TYPE_IMMEDIATE, .imm.s = operand->value};
        return true;
    }
    return (operand->form == FORM_MEMORY || operand->form == FORM_ADDRESS) &&
           take_memory(to, operand, request->mnemonic == ZYDIS_MNEMONIC_LEA);
}

/* ---- Finding the form that Zydis wants ---- */

static int64_t cut_to(int64_t value, uint32_t bits, bool is_signed)
{
    uint64_t shifted = (uint64_t)value << (64 - bits);
    return is_signed ? (int64_t)shifted >> (64 - bits) : (int64_t)(shifted >> (64 - bits));
}

/* A number may be written with or without a sign, as long as it fits. */
static bool is_same_number(int64_t wanted, const Decoded *decoded, uint32_t number)
{
    const ZydisDecodedOperand *made = &decoded->operands[number];
    uint32_t bits = made->imm.is_signed ? decoded->instruction.operand_width : made->size;
    return wanted == made->imm.value.s ||
           (bits && cut_to(wanted, bits, true) == cut_to(made->imm.value.s, bits, true) &&
            (wanted == cut_to(wanted, bits, true) || wanted == cut_to(wanted, bits, false)));
}

/* The encoder has faults in rare forms. */
static bool reads_back_as(Encoding encoding, const ZydisEncoderRequest *wanted)
{
    Decoded decoded;
    ZydisEncoderRequest made;
    bool is_same =
        request_for(encoding.bytes, encoding.length, &decoded, &made) &&
        made.mnemonic == wanted->mnemonic && made.prefixes == wanted->prefixes &&
        made.operand_count == wanted->operand_count &&
        (!wanted->address_size_hint || made.address_size_hint == wanted->address_size_hint) &&
        modifiers_in(&made) == modifiers_in(wanted);
    for (uint32_t i = 0; is_same && i < made.operand_count; i++)
        is_same = made.operands[i].type == ZYDIS_OPERAND_TYPE_IMMEDIATE &&
                          wanted->operands[i].type == ZYDIS_OPERAND_TYPE_IMMEDIATE
                      ? is_same_number(wanted->operands[i].imm.s, &decoded, i)
                      : same_operand(&made.operands[i], &wanted->operands[i]);
    return is_same;
}

/* Zydis takes each immediate either as signed or as unsigned. */
static bool try_numbers(const ZydisEncoderRequest *wanted, Encoding *encoding)
{
    static const uint8_t widths[] = {64, 32, 16, 8};
    ZydisEncoderRequest request = *wanted;
    ZydisEncoderOperand *last = &request.operands[MAX(request.operand_count, 1) - 1];
    int64_t value = last->imm.s;
    for (uint32_t i = 1; i < 2 * COUNT(widths); i++) {
        last->imm.s = cut_to(value, widths[i / 2], i % 2);
        if ((i == 1 || last->imm.s != value) &&
            reads_back_as(*encoding = encode_request(&request), wanted))
            return true;
    }
    return false;
}

/* It has to be told which register lies in an immediate's place. */
static bool try_fourth_register(const ZydisEncoderRequest *wanted, Encoding *encoding)
{
    for (uint32_t i = 2; wanted->operand_count >= 4 && i < 4; i++) {
        ZydisEncoderRequest request = *wanted;
        request.operands[i].reg.is4 = true;
        if (try_numbers(&request, encoding))
            return true;
    }
    return false;
}

/* And it wants a mask in every AVX-512 instruction. */
static bool try_with_mask(ZydisEncoderRequest request, Encoding *encoding)
{
    if (request.operand_count == 0 || request.operand_count == ZYDIS_ENCODER_MAX_OPERANDS)
        return false;
    memmove(request.operands + 2, request.operands + 1,
            (request.operand_count++ - 1) * sizeof *request.operands);
    request.operands[1] =
        (ZydisEncoderOperand){ZYDIS_OPERAND_TYPE_REGISTER, .reg.value = ZYDIS_REGISTER_K0};
    return try_numbers(&request, encoding);
}

/* Between rax and a bare address it picks a form with a narrow address, whatever it is told. So
 * this asks for rcx, and changes the register afterwards. */
static bool try_as_other_register(const ZydisEncoderRequest *wanted, Encoding *encoding)
{
    enum { MODRM_REGISTER = 7 << 3 };
    ZydisEncoderRequest request = *wanted;
    ZydisRegister *reg =
        &request.operands[request.operands[0].type != ZYDIS_OPERAND_TYPE_REGISTER].reg.value;
    Decoded decoded;
    if (request.mnemonic != ZYDIS_MNEMONIC_MOV || general_register((*reg)++) != RAX)
        return false;
    *encoding = encode_request(&request);
    if (!decode_fully(encoding->bytes, encoding->length, &decoded))
        return false;
    encoding->bytes[decoded.instruction.raw.modrm.offset] &= (uint8_t)~MODRM_REGISTER;
    return reads_back_as(*encoding, wanted);
}

static bool is_direct_transfer(Encoding encoding)
{
    Decoded decoded;
    return decode_fully(encoding.bytes, encoding.length, &decoded) &&
           decoded.instruction.raw.imm[0].is_relative;
}

bool encode_named(const char *mnemonic, const FullOperand *operands, size_t count,
                  Encoding *encoding, Error *err)
{
    ZydisEncoderRequest request = {
        .machine_mode = ZYDIS_MACHINE_MODE_LONG_64,
        .allowed_encodings = ZYDIS_ENCODABLE_ENCODING_LEGACY | ZYDIS_ENCODABLE_ENCODING_3DNOW |
                             ZYDIS_ENCODABLE_ENCODING_XOP | ZYDIS_ENCODABLE_ENCODING_VEX |
                             ZYDIS_ENCODABLE_ENCODING_EVEX};
    if (!take_mnemonic(&request, mnemonic))
        return error_set(err, "'%.80s' is no mnemonic", mnemonic);
    for (size_t i = 0; i < count; i++)
        if (!take_operand(&request, &operands[i]))
            return error_set(err, "%s can have no such operand as number %zu", mnemonic, i);
    if (is_direct_transfer(encode_request(&request)))
        return error_set(err, "hone writes direct jumps and calls itself");
    return try_numbers(&request, encoding) || try_fourth_register(&request, encoding) ||
           try_with_mask(request, encoding) || try_as_other_register(&request, encoding) ||
           error_set(err, "there is no %s with these operands", mnemonic);
}
