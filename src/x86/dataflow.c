#include "x86/dataflow.h"

#include <stdio.h>

#include "base/prefixes.h"
#include "x86/zydis.h"

#define EIGHT(name) name "0", name "1", name "2", name "3", name "4", name "5", name "6", name "7"
#define TEN(name) EIGHT(name), name "8", name "9"

const char *const RENAMED_NAMES[RENAMED_COUNT] = {
    "rax",   "rcx",      "rdx",       "rbx",       "rsp",   "rbp",   "rsi",      "rdi",       "r8",
    "r9",    "r10",      "r11",       "r12",       "r13",   "r14",   "r15",      "cf",        "of",
    "flags", TEN("xmm"), TEN("xmm1"), TEN("xmm2"), "xmm30", "xmm31", EIGHT("k"), EIGHT("mm"), "st"};

static uint32_t renamed(ZydisRegister reg)
{
    switch (ZydisRegisterGetClass(reg)) {
    case ZYDIS_REGCLASS_XMM:
    case ZYDIS_REGCLASS_YMM:
    case ZYDIS_REGCLASS_ZMM:
        return RENAMED_VECTOR + (uint32_t)ZydisRegisterGetId(reg);
    case ZYDIS_REGCLASS_MASK:
        return RENAMED_MASK + (uint32_t)ZydisRegisterGetId(reg);
    case ZYDIS_REGCLASS_MMX:
        return RENAMED_MMX + (uint32_t)ZydisRegisterGetId(reg);
    case ZYDIS_REGCLASS_X87:
        return RENAMED_X87;
    default:
        return general_register(reg) < REGISTER_COUNT ? general_register(reg) : NO_INDEX;
    }
}

static void add_renamed(RenamedList *list, uint32_t number)
{
    if (number != NO_INDEX && list->count < MAX_RENAMED &&
        !memchr(list->items, (int)number, list->count))
        list->items[list->count++] = (uint8_t)number;
}

static void add_flags(RenamedList *list, ZydisAccessedFlagsMask flags)
{
    if (flags & (ZYDIS_CPUFLAG_ZF | ZYDIS_CPUFLAG_SF | ZYDIS_CPUFLAG_PF))
        add_renamed(list, RENAMED_STATUS);
    if (flags & ZYDIS_CPUFLAG_CF)
        add_renamed(list, RENAMED_CARRY);
    if (flags & ZYDIS_CPUFLAG_OF)
        add_renamed(list, RENAMED_OVERFLOW);
}

static const char *register_kind(ZydisRegister reg)
{
    static const char *const kinds[ZYDIS_REGCLASS_MAX_VALUE + 1] = {
        [ZYDIS_REGCLASS_GPR8] = "r8",   [ZYDIS_REGCLASS_GPR16] = "r16",
        [ZYDIS_REGCLASS_GPR32] = "r32", [ZYDIS_REGCLASS_GPR64] = "r64",
        [ZYDIS_REGCLASS_X87] = "st",    [ZYDIS_REGCLASS_MMX] = "mm",
        [ZYDIS_REGCLASS_XMM] = "xmm",   [ZYDIS_REGCLASS_YMM] = "ymm",
        [ZYDIS_REGCLASS_ZMM] = "zmm",   [ZYDIS_REGCLASS_MASK] = "k"};
    const char *kind = kinds[ZydisRegisterGetClass(reg)];
    return kind ? kind : ZydisRegisterGetString(reg);
}

static bool is_vector(const ZydisDecodedOperand *operand)
{
    return operand->type == ZYDIS_OPERAND_TYPE_REGISTER &&
           renamed(operand->reg.value) - RENAMED_VECTOR < RENAMED_MASK - RENAMED_VECTOR;
}

static bool is_write_mask(const ZydisDecodedOperand *operand)
{
    return operand->encoding == ZYDIS_OPERAND_ENCODING_MASK;
}

static void append(Dataflow *flow, const char *text)
{
    size_t length = strlen(flow->form);
    snprintf(flow->form + length, sizeof flow->form - length, "%s", text);
}

static void name_addressing(Dataflow *flow, const ZydisDecodedOperand *operand)
{
    bool has_base = operand->mem.base != ZYDIS_REGISTER_NONE;
    bool has_index = operand->mem.index != ZYDIS_REGISTER_NONE;
    snprintf(flow->addressing, sizeof flow->addressing, "%s%s%s",
             !has_base   ? ""
             : has_index ? "base+"
                         : "base",
             !has_index               ? ""
             : operand->mem.scale > 1 ? "scaled"
                                      : "index",
             !operand->mem.disp.has_displacement ? ""
             : has_base || has_index             ? "+offset"
                                                 : "offset");
}

static void append_operand(Dataflow *flow, const ZydisDecodedOperand *operand)
{
    char memory[8];
    snprintf(memory, sizeof memory, "m%u", operand->size);
    if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER)
        append(flow, operand->reg.value == ZYDIS_REGISTER_CL &&
                             operand->visibility == ZYDIS_OPERAND_VISIBILITY_IMPLICIT
                         ? "cl"
                         : register_kind(operand->reg.value));
    else if (operand->type != ZYDIS_OPERAND_TYPE_MEMORY)
        append(flow, "imm");
    else if (operand->mem.type == ZYDIS_MEMOP_TYPE_AGEN)
        append(flow, flow->addressing);
    else
        append(flow, memory);
}

static void name_form(Dataflow *flow, const Decoded *decoded)
{
    const ZydisDecodedInstruction *in = &decoded->instruction;
    const char *separator = " ";
    if ((in->attributes & ZYDIS_ATTRIB_HAS_LOCK) ||
        (in->mnemonic == ZYDIS_MNEMONIC_XCHG && flow->stores))
        append(flow, "lock-");
    if (in->attributes & (ZYDIS_ATTRIB_HAS_REP | ZYDIS_ATTRIB_HAS_REPE | ZYDIS_ATTRIB_HAS_REPNE))
        append(flow, "rep-");
    append(flow, ZydisMnemonicGetString(in->mnemonic));
    for (uint32_t i = 0; i < in->operand_count_visible; i++) {
        if (is_write_mask(&decoded->operands[i]))
            continue;
        append(flow, separator);
        append_operand(flow, &decoded->operands[i]);
        separator = ",";
    }
}

/* Whether the result keeps some of the register's old value. */
static bool merges(const ZydisDecodedInstruction *in, const ZydisDecodedOperand *operand)
{
    if (operand->actions & ZYDIS_OPERAND_ACTION_CONDWRITE)
        return true;
    if (in->mnemonic == ZYDIS_MNEMONIC_BSF || in->mnemonic == ZYDIS_MNEMONIC_BSR)
        return true; /* all of it, for a source of 0 */
    if (is_vector(operand))
        return in->encoding == ZYDIS_INSTRUCTION_ENCODING_LEGACY && operand->size < 128;
    return renamed(operand->reg.value) < REGISTER_COUNT && operand->size < 32;
}

static void add_register(Dataflow *flow, const ZydisDecodedInstruction *in,
                         const ZydisDecodedOperand *operand)
{
    uint32_t number = renamed(operand->reg.value);
    bool writes = operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE;
    if ((is_write_mask(operand) && number == RENAMED_MASK) ||
        (number == RSP && operand->visibility == ZYDIS_OPERAND_VISIBILITY_HIDDEN &&
         in->mnemonic != ZYDIS_MNEMONIC_LEAVE))
        return;
    if ((operand->actions & ZYDIS_OPERAND_ACTION_MASK_READ) || (writes && merges(in, operand)))
        add_renamed(&flow->reads, number);
    if (writes)
        add_renamed(&flow->writes, number);
    if (is_vector(operand) && !flow->moved)
        flow->moved = register_kind(operand->reg.value);
    flow->immediate_names_register |= operand->encoding == ZYDIS_OPERAND_ENCODING_IS4;
}

static void add_memory(Dataflow *flow, const Shape *shape, const ZydisDecodedOperand *operand)
{
    RenamedList *list = operand->mem.type == ZYDIS_MEMOP_TYPE_AGEN ? &flow->reads : &flow->address;
    if (!*flow->addressing)
        name_addressing(flow, operand);
    add_renamed(list, renamed(operand->mem.base));
    add_renamed(list, renamed(operand->mem.index));
    if (shape->access_count &&
        (operand->visibility != ZYDIS_OPERAND_VISIBILITY_HIDDEN || flow->stack_step)) {
        flow->loads |= (operand->actions & ZYDIS_OPERAND_ACTION_MASK_READ) != 0;
        flow->stores |= (operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) != 0;
    }
}

static bool has_equal_sources(const Decoded *decoded)
{
    uint32_t count = decoded->instruction.operand_count_visible;
    const ZydisDecodedOperand *last = &decoded->operands[count ? count - 1 : 0];
    return count >= 2 && last->type == ZYDIS_OPERAND_TYPE_REGISTER &&
           last[-1].type == ZYDIS_OPERAND_TYPE_REGISTER && last->reg.value == last[-1].reg.value &&
           last->size >= 32 && decoded->instruction.avx.mask.mode != ZYDIS_MASK_MODE_MERGING;
}

static bool is_one_of(const Decoded *decoded, const char *spaced_names)
{
    char word[MAX_FORM_TEXT];
    const char *name = ZydisMnemonicGetString(decoded->instruction.mnemonic);
    snprintf(word, sizeof word, " %s ", name + (*name == 'v'));
    return strstr(spaced_names, word) != NULL;
}

/* Some results do not depend on two equal sources, and processors know it. */
static void apply_idioms(Dataflow *flow, const Decoded *decoded)
{
    if (!has_equal_sources(decoded))
        return;
    if (is_one_of(decoded, " xor sub pxor pxord pxorq xorps xorpd psubb psubw psubd psubq pandn "
                           "pcmpgtb pcmpgtw pcmpgtd pcmpgtq ")) {
        flow->reads.count = 0;
        snprintf(flow->form, sizeof flow->form, "zero %s",
                 register_kind(decoded->operands[0].reg.value));
    } else if (is_one_of(decoded, " pcmpeqb pcmpeqw pcmpeqd pcmpeqq ")) {
        flow->reads.count = 0;
    }
}

static bool only_moves(const Dataflow *flow, const Decoded *decoded)
{
    if (flow->stack_step)
        return true;
    if (flow->loads == flow->stores || (flow->loads && flow->reads.count))
        return false;
    const char *name = ZydisMnemonicGetString(decoded->instruction.mnemonic);
    return starts_with(name + (*name == 'v'), "mov") ||
           is_one_of(decoded, " lddqu broadcastss broadcastsd broadcastf128 broadcasti128 "
                              "pbroadcastd pbroadcastq ");
}

static void add_operands(Dataflow *flow, const Shape *shape, const Decoded *decoded)
{
    const ZydisDecodedInstruction *in = &decoded->instruction;
    const ZydisAccessedFlags *flags = in->cpu_flags;
    for (uint32_t i = 0; i < in->operand_count; i++) {
        if (decoded->operands[i].type == ZYDIS_OPERAND_TYPE_REGISTER)
            add_register(flow, in, &decoded->operands[i]);
        else if (decoded->operands[i].type == ZYDIS_OPERAND_TYPE_MEMORY)
            add_memory(flow, shape, &decoded->operands[i]);
    }
    if (flags) {
        add_flags(&flow->reads, flags->tested);
        add_flags(&flow->writes, flags->modified | flags->set_0 | flags->set_1 | flags->undefined);
    }
    if (shape_is_call(shape) || shape->flow == FLOW_SYSTEM)
        add_renamed(&flow->writes, RAX);
    if (shape_is_call(shape))
        add_renamed(&flow->writes, RENAMED_VECTOR);
}

Dataflow describe_dataflow(const Shape *shape, const uint8_t *bytes)
{
    Dataflow flow = {.form = ""};
    Decoded decoded;
    const ZydisDecodedInstruction *in = &decoded.instruction;
    if (shape->operation == OP_NOP || shape->operation == OP_SITE ||
        !decode_fully(bytes, shape->length, &decoded))
        return (Dataflow){.form = "nop", .moved = "r64"};
    if (in->meta.category == ZYDIS_CATEGORY_PUSH || in->meta.category == ZYDIS_CATEGORY_POP)
        flow.stack_step =
            (int8_t)(in->operand_width / (in->meta.category == ZYDIS_CATEGORY_POP ? 8 : -8));
    if (operand_is_register(shape->operands[0], 4))
        flow.unit_step =
            (int8_t)((in->mnemonic == ZYDIS_MNEMONIC_INC) - (in->mnemonic == ZYDIS_MNEMONIC_DEC));
    add_operands(&flow, shape, &decoded);
    name_form(&flow, &decoded);
    apply_idioms(&flow, &decoded);
    flow.moved = flow.moved ? flow.moved : "r64";
    flow.only_moves = only_moves(&flow, &decoded);
    flow.can_fuse = !flow.stores && shape->base != RIP && !(flow.loads && shape->immediate_size);
    return flow;
}
