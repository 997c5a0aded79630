#include "x86/decode.h"

#include <stdlib.h>

#include "metrics/sites.h"
#include "x86/zydis.h"

/* Bounds the trie on input that is mostly not code. Past it, new heads are not remembered. */
enum { MAX_NODES = 1 << 15 };

static RegisterSet register_set(ZydisRegister reg)
{
    Register general = general_register(reg);
    return general < REGISTER_COUNT ? REGISTER_BIT(general) : 0;
}

static RegisterSet flag_set(ZydisAccessedFlagsMask mask)
{
    static const ZydisAccessedFlagsMask flags[] = {ZYDIS_CPUFLAG_CF, ZYDIS_CPUFLAG_PF,
                                                   ZYDIS_CPUFLAG_AF, ZYDIS_CPUFLAG_ZF,
                                                   ZYDIS_CPUFLAG_SF, ZYDIS_CPUFLAG_OF};
    RegisterSet set = 0;
    for (size_t i = 0; i < COUNT(flags); i++)
        set |= mask & flags[i] ? (RegisterSet)CARRY_FLAG << i : 0;
    return set;
}

static Flow classify_flow(const ZydisDecodedInstruction *in, const ZydisDecodedOperand *operands)
{
    bool direct = in->operand_count && operands[0].type == ZYDIS_OPERAND_TYPE_IMMEDIATE;
    if (in->meta.branch_type == ZYDIS_BRANCH_TYPE_FAR)
        return FLOW_UNSUPPORTED;
    switch (in->mnemonic) {
    case ZYDIS_MNEMONIC_JMP:
        return direct ? FLOW_JUMP : FLOW_INDIRECT_JUMP;
    case ZYDIS_MNEMONIC_CALL:
        return direct ? FLOW_CALL : FLOW_INDIRECT_CALL;
    case ZYDIS_MNEMONIC_RET:
        return FLOW_RETURN;
    case ZYDIS_MNEMONIC_JECXZ:
    case ZYDIS_MNEMONIC_JRCXZ:
    case ZYDIS_MNEMONIC_LOOP:
    case ZYDIS_MNEMONIC_LOOPE:
    case ZYDIS_MNEMONIC_LOOPNE:
        return FLOW_COUNTED_BRANCH;
    case ZYDIS_MNEMONIC_SYSCALL:
    case ZYDIS_MNEMONIC_INT:
    case ZYDIS_MNEMONIC_INT1:
    case ZYDIS_MNEMONIC_INT3:
        return FLOW_SYSTEM;
    case ZYDIS_MNEMONIC_UD0:
    case ZYDIS_MNEMONIC_UD1:
    case ZYDIS_MNEMONIC_UD2:
    case ZYDIS_MNEMONIC_HLT:
        return FLOW_TRAP;
    case ZYDIS_MNEMONIC_XBEGIN:
    case ZYDIS_MNEMONIC_IRET:
    case ZYDIS_MNEMONIC_IRETD:
    case ZYDIS_MNEMONIC_IRETQ:
    case ZYDIS_MNEMONIC_UIRET:
    case ZYDIS_MNEMONIC_SYSENTER:
    case ZYDIS_MNEMONIC_SYSEXIT:
    case ZYDIS_MNEMONIC_SYSRET:
        return FLOW_UNSUPPORTED;
    default:
        return in->meta.category == ZYDIS_CATEGORY_COND_BR && direct ? FLOW_BRANCH : FLOW_NEXT;
    }
}

/* Only the forms that assemblers pad with: other no-ops are hints that some processor acts on. */
static bool is_plain_nop(const ZydisDecodedInstruction *in)
{
    return in->opcode_map == ZYDIS_OPCODE_MAP_DEFAULT || in->opcode == 0x1f;
}

/* No assembler pads with an index register. */
static bool is_site(const ZydisDecodedInstruction *in)
{
    return in->length == SITE_BYTES && in->raw.disp.offset == SITE_DISTANCE &&
           in->raw.disp.size == 32 && in->raw.sib.scale == 3 && in->raw.sib.index == RBP &&
           in->raw.sib.base == RCX;
}

static KnownOperation classify_operation(const ZydisDecodedInstruction *in,
                                         const ZydisDecodedOperand *operands)
{
    bool same_register = in->operand_count_visible == 2 &&
                         operands[0].type == ZYDIS_OPERAND_TYPE_REGISTER &&
                         operands[1].type == ZYDIS_OPERAND_TYPE_REGISTER &&
                         operands[0].reg.value == operands[1].reg.value;
    switch (in->mnemonic) {
    case ZYDIS_MNEMONIC_NOP:
        if (is_site(in))
            return OP_SITE;
        return is_plain_nop(in) ? OP_NOP : OP_OTHER;
    case ZYDIS_MNEMONIC_WRFSBASE:
        return OP_SET_FS;
    case ZYDIS_MNEMONIC_INT3:
        return OP_BREAKPOINT;
    case ZYDIS_MNEMONIC_HLT:
        return OP_HALT;
    case ZYDIS_MNEMONIC_ENDBR64:
        return OP_END_BRANCH;
    case ZYDIS_MNEMONIC_SYSCALL:
        return OP_SYSCALL;
    case ZYDIS_MNEMONIC_MOV:
        return OP_MOVE;
    case ZYDIS_MNEMONIC_XCHG:
        return OP_EXCHANGE;
    case ZYDIS_MNEMONIC_MOVZX:
        return OP_ZERO_EXTEND;
    case ZYDIS_MNEMONIC_MOVSX:
    case ZYDIS_MNEMONIC_MOVSXD:
    case ZYDIS_MNEMONIC_CDQE:
        return OP_SIGN_EXTEND;
    case ZYDIS_MNEMONIC_LEA:
        return OP_LOAD_ADDRESS;
    case ZYDIS_MNEMONIC_ADD:
        return OP_ADD;
    case ZYDIS_MNEMONIC_SUB:
        return same_register ? OP_CLEAR : OP_SUBTRACT;
    case ZYDIS_MNEMONIC_XOR:
        return same_register ? OP_CLEAR : OP_OTHER;
    case ZYDIS_MNEMONIC_AND:
        return OP_AND;
    case ZYDIS_MNEMONIC_SHR:
        return OP_SHIFT_RIGHT;
    case ZYDIS_MNEMONIC_CMP:
        return OP_COMPARE;
    case ZYDIS_MNEMONIC_PUSH:
        return OP_PUSH;
    case ZYDIS_MNEMONIC_POP:
        return OP_POP;
    default:
        return in->meta.category == ZYDIS_CATEGORY_CMOV ? OP_MOVE_IF : OP_OTHER;
    }
}

static Operand summarize_operand(const ZydisDecodedOperand *operand)
{
    uint8_t size = (uint8_t)MIN(operand->size / 8, UINT8_MAX);
    if (operand->type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
        return (Operand){OPERAND_IMMEDIATE, NO_REGISTER, size};
    if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY &&
        operand->visibility == ZYDIS_OPERAND_VISIBILITY_EXPLICIT)
        return (Operand){OPERAND_MEMORY, NO_REGISTER, size};
    if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER && register_set(operand->reg.value) &&
        !is_high_byte(operand->reg.value))
        return (Operand){OPERAND_REGISTER, (uint8_t)general_register(operand->reg.value), size};
    return (Operand){OPERAND_OTHER, NO_REGISTER, size};
}

static void add_memory_operand(Shape *shape, const ZydisDecodedOperand *operand)
{
    shape->reads |= register_set(operand->mem.base) | register_set(operand->mem.index);
    shape->uses_gs |= operand->mem.segment == ZYDIS_REGISTER_GS;
    if (operand->visibility != ZYDIS_OPERAND_VISIBILITY_EXPLICIT)
        return;
    shape->has_memory_operand = true;
    shape->writes_memory = (operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) != 0;
    shape->base = (uint8_t)general_register(operand->mem.base);
    shape->index = (uint8_t)general_register(operand->mem.index);
    shape->scale = operand->mem.scale;
    if (operand->mem.segment == ZYDIS_REGISTER_FS)
        shape->segment = SEGMENT_FS;
    else if (operand->mem.segment == ZYDIS_REGISTER_GS)
        shape->segment = SEGMENT_GS;
}

static void add_register_operand(Shape *shape, const ZydisDecodedOperand *operand)
{
    RegisterSet set = register_set(operand->reg.value);
    shape->uses_gs |= operand->reg.value == ZYDIS_REGISTER_GS;
    if (operand->actions & ZYDIS_OPERAND_ACTION_MASK_READ)
        shape->reads |= set;
    if (operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)
        shape->writes |= set;
    if ((operand->actions & ZYDIS_OPERAND_ACTION_WRITE) && operand->size >= 32)
        shape->kills |= set;
}

static bool is_shift(const ZydisDecodedInstruction *in)
{
    return in->meta.category == ZYDIS_CATEGORY_SHIFT || in->meta.category == ZYDIS_CATEGORY_ROTATE;
}

/* Instructions that can leave what they write as it was: a count of zero, nothing found, or no
 * shadow stack. */
static RegisterSet sometimes_kept(const ZydisDecodedInstruction *in)
{
    if (in->mnemonic == ZYDIS_MNEMONIC_BSF || in->mnemonic == ZYDIS_MNEMONIC_BSR ||
        in->mnemonic == ZYDIS_MNEMONIC_TZCNT || in->mnemonic == ZYDIS_MNEMONIC_LZCNT ||
        in->mnemonic == ZYDIS_MNEMONIC_RDSSPD || in->mnemonic == ZYDIS_MNEMONIC_RDSSPQ)
        return GENERAL_REGISTERS;
    if (is_shift(in) || in->meta.category == ZYDIS_CATEGORY_STRINGOP)
        return ARITHMETIC_FLAGS;
    return 0;
}

static void add_effects(Shape *shape, const ZydisDecodedInstruction *in,
                        const ZydisDecodedOperand *operands)
{
    for (size_t i = 0; i < in->operand_count; i++) {
        if (operands[i].type == ZYDIS_OPERAND_TYPE_MEMORY)
            add_memory_operand(shape, &operands[i]);
        else if (operands[i].type == ZYDIS_OPERAND_TYPE_REGISTER)
            add_register_operand(shape, &operands[i]);
        if (i < COUNT(shape->operands))
            shape->operands[i] = summarize_operand(&operands[i]);
    }
    if (shape->flow == FLOW_SYSTEM) { /* The kernel reads any register, and restores the flags. */
        shape->reads = GENERAL_REGISTERS;
        shape->writes |= REGISTER_BIT(RAX);
        return;
    }
    const ZydisAccessedFlags *flags = in->cpu_flags;
    RegisterSet changed =
        flags ? flag_set(flags->modified | flags->set_0 | flags->set_1 | flags->undefined) : 0;
    shape->reads |= flags ? flag_set(flags->tested) : 0;
    shape->writes |= changed;
    shape->kills = (shape->kills | changed) & ~sometimes_kept(in);
    if (shape->operation == OP_CLEAR || shape->operation == OP_NOP)
        shape->reads = 0;
}

/* By the rows of the map of one-byte opcodes. */
static bool is_odd(const ZydisDecodedInstruction *in)
{
    static const uint16_t rows[16] = {
        [0x8] = 0x5000, /* moves of segment registers */
        [0x9] = 0xf8fe, /* xchg with eax, fwait, and moves of the flags */
        [0xa] = 0xfcff, /* 64-bit addresses, and strings */
        [0xc] = 0xed04, /* ret with a number, enter, far returns, int */
        [0xd] = 0x0080, /* xlat */
        [0xe] = 0x000f, /* loop and jrcxz */
        [0xf] = 0x3332, /* int1, hlt, and changes of single flags */
    };
    return in->opcode_map == ZYDIS_OPCODE_MAP_DEFAULT && !(in->attributes & ZYDIS_ATTRIB_HAS_REP) &&
           (rows[in->opcode / 16] >> in->opcode % 16 & 1);
}

/* Zydis numbers them anew in each release. */
static uint16_t hash_mnemonic(ZydisMnemonic mnemonic)
{
    uint16_t hash = 0;
    for (const char *name = ZydisMnemonicGetString(mnemonic); *name; name++)
        hash = (uint16_t)(hash * 37 + *name);
    return hash;
}

/* With a 32-bit address and an idle REX.B, Zydis 4.0 takes "no base" for r13d. */
static bool has_false_base(const ZydisDecodedInstruction *in, const Shape *shape)
{
    return (in->attributes & ZYDIS_ATTRIB_HAS_SIB) && in->raw.modrm.mod == 0 && shape->base == R13;
}

static Shape summarize(const ZydisDecodedInstruction *in, const ZydisDecodedOperand *operands)
{
    Shape shape = {
        .mnemonic = hash_mnemonic(in->mnemonic),
        .opcode = (uint16_t)in->mnemonic,
        .category = (uint8_t)in->meta.category,
        .length = in->length,
        .head_length = in->length,
        .flow = (uint8_t)classify_flow(in, operands),
        .operation = (uint8_t)classify_operation(in, operands),
        .condition = in->opcode & 0xf,
        .displacement_offset = in->raw.disp.offset,
        .displacement_size = in->raw.disp.size / 8,
        .immediate_offset = in->raw.imm[0].offset,
        .immediate_size = in->raw.imm[0].size / 8,
        .base = NO_REGISTER,
        .index = NO_REGISTER,
        .is_odd = is_odd(in),
        .narrow_address = in->address_width != 64,
        .shifts_by_constant = is_shift(in) && operands[in->operand_count_visible - 1].type ==
                                                  ZYDIS_OPERAND_TYPE_IMMEDIATE,
        .uses_gs =
            in->mnemonic == ZYDIS_MNEMONIC_WRGSBASE || in->mnemonic == ZYDIS_MNEMONIC_RDGSBASE,
    };
    if (shape.displacement_size)
        shape.head_length = shape.displacement_offset;
    else if (shape.immediate_size)
        shape.head_length = shape.immediate_offset;
    if (shape.operation != OP_SITE)
        add_effects(&shape, in, operands);

    /* Intel and AMD disagree on what a 16-bit operand size does to a transfer. */
    bool narrow_transfer = in->meta.branch_type != ZYDIS_BRANCH_TYPE_NONE &&
                           (in->attributes & ZYDIS_ATTRIB_HAS_OPERANDSIZE) && !in->raw.rex.W;
    if (narrow_transfer || (shape.base == RIP && shape.narrow_address) ||
        has_false_base(in, &shape))
        shape.flow = FLOW_UNSUPPORTED;
    shape.implausible =
        ((in->attributes & ZYDIS_ATTRIB_IS_PRIVILEGED) && in->mnemonic != ZYDIS_MNEMONIC_HLT) ||
        in->meta.category == ZYDIS_CATEGORY_IO || in->meta.category == ZYDIS_CATEGORY_IOSTRINGOP ||
        (in->length == 2 && in->opcode == 0 && in->raw.modrm.mod == 0 && in->raw.modrm.reg == 0 &&
         in->raw.modrm.rm == 0);
    return shape;
}

static uint32_t add_node(Decoder *decoder)
{
    if (!decoder->nodes || decoder->node_count == decoder->node_capacity) {
        decoder->node_capacity = MAX(2 * decoder->node_capacity, 64);
        decoder->nodes =
            heap_resize(decoder->nodes, decoder->node_capacity, sizeof *decoder->nodes);
    }
    memset(decoder->nodes[decoder->node_count], 0, sizeof *decoder->nodes);
    return decoder->node_count++;
}

static void remember(Decoder *decoder, const uint8_t *head, uint32_t number)
{
    const Shape *shape = decoder_shape(decoder, number);
    uint32_t node = decoder->nodes ? 0 : add_node(decoder);
    for (uint32_t i = 0; i + 1 < shape->head_length; i++) {
        if (!decoder->nodes[node][head[i]]) {
            if (decoder->node_count == MAX_NODES)
                return;
            uint32_t child = add_node(decoder);
            decoder->nodes[node][head[i]] = 2 * child;
        }
        node = decoder->nodes[node][head[i]] / 2;
    }
    decoder->nodes[node][head[shape->head_length - 1]] = 2 * number + 1;
}

static uint32_t add_shape(Decoder *decoder)
{
    if (decoder->shape_count % SHAPES_PER_SHELF == 0) {
        uint8_t *shelf = arena_reserve(&decoder->arena, SHAPES_PER_SHELF + 1, sizeof(ShapeSlot));
        shelf += -(uintptr_t)shelf % SHAPE_SLOT_BYTES;
        vec_push(&decoder->arena, &decoder->shelves, (ShapeSlot *)shelf);
    }
    return decoder->shape_count++;
}

const Shape *decode_and_remember(Decoder *decoder, const uint8_t *bytes, size_t available)
{
    Decoded decoded;
    const ZydisDecodedInstruction *in = &decoded.instruction;
    if (!decode_fully(bytes, available, &decoded))
        return NULL;
    /* Zydis also accepts the Xeon Phi's encodings, which no other processor runs. */
    if (in->encoding == ZYDIS_INSTRUCTION_ENCODING_MVEX || in->meta.isa_ext == ZYDIS_ISA_EXT_KNC ||
        in->meta.isa_ext == ZYDIS_ISA_EXT_KNCE || in->meta.isa_ext == ZYDIS_ISA_EXT_KNCV)
        return NULL;

    uint32_t number = add_shape(decoder);
    Shape *shape = decoder_shape(decoder, number);
    *shape = summarize(in, decoded.operands);
    describe_accesses(shape, &decoded, bytes, &decoder->arena);
    if (in->encoding != ZYDIS_INSTRUCTION_ENCODING_3DNOW) /* whose opcode follows the operands */
        remember(decoder, bytes, number);
    return shape;
}

void decoder_free(Decoder *decoder)
{
    free(decoder->nodes);
    arena_free(&decoder->arena);
    *decoder = (Decoder){0};
}
