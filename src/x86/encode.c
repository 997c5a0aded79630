#include "x86/encode.h"

enum {
    REX = 0x40,
    REX_WIDE = 8,
    ADDRESS_SIZE_PREFIX = 0x67,
    NOTRACK_PREFIX = 0x3e,
    OPERAND_SIZE_PREFIX = 0x66,
    SECOND_OPCODE_MAP = 0x0f,
    MODRM_HAS_SIB = 4,
    NO_BASE = 5,
    NO_SIB_INDEX = 4,
};

typedef enum { MODE_NO_DISPLACEMENT, MODE_8_BITS, MODE_32_BITS, MODE_REGISTER } AddressingMode;

const Encoding FLAGS_TO_AX[] = {{1, {0x9f}}, {3, {0x0f, 0x90, 0xc0}}}; /* lahf; seto %al */
const Encoding FLAGS_FROM_AX[] = {{2, {0x04, 0x7f}}, {1, {0x9e}}};     /* add $127, %al; sahf */
const Encoding PUSH_FLAGS = {1, {0x9c}}, POP_FLAGS = {1, {0x9d}};
const Encoding SITE_NO_OP = {11, {0x66, 0x66, 0x2e, 0x0f, 0x1f, 0x84, 0xe9}};
const Encoding CLEAR_DIRECTION = {1, {0xfc}}, SET_DIRECTION = {1, {0xfd}};

static void put(Encoding *encoding, uint32_t byte)
{
    encoding->bytes[encoding->length++] = (uint8_t)byte;
}

static void put_32(Encoding *encoding, int32_t value)
{
    memcpy(encoding->bytes + encoding->length, &value, sizeof value);
    encoding->length += sizeof value;
}

static uint32_t high_bit(uint32_t reg)
{
    return reg >= R8 && reg <= R15;
}

static void put_rex(Encoding *encoding, bool wide, uint32_t reg, uint32_t index, uint32_t base)
{
    uint32_t bits =
        (wide ? REX_WIDE : 0) | high_bit(reg) << 2 | high_bit(index) << 1 | high_bit(base);
    if (bits)
        put(encoding, REX | bits);
}

/* ModRM and SIB bytes have the same three fields. */
static void put_fields(Encoding *encoding, uint32_t top, uint32_t middle, uint32_t bottom)
{
    put(encoding, top << 6 | (middle & 7) << 3 | (bottom & 7));
}

static void put_address(Encoding *encoding, uint32_t reg, MemoryOperand memory)
{
    bool has_base = memory.base < REGISTER_COUNT, has_index = memory.index != NO_REGISTER;
    AddressingMode mode = MODE_32_BITS;
    if (!has_base)
        mode = MODE_NO_DISPLACEMENT; /* which here means 32 bits and no base */
    else if (!memory.wide_displacement && memory.displacement == (int8_t)memory.displacement)
        mode = MODE_8_BITS;

    if (memory.base == RIP) {
        put_fields(encoding, mode, reg, NO_BASE);
    } else if (has_index || !has_base || (memory.base & 7) == MODRM_HAS_SIB) {
        put_fields(encoding, mode, reg, MODRM_HAS_SIB);
        put_fields(encoding, has_index ? (uint32_t)__builtin_ctz(memory.scale) : 0,
                   has_index ? memory.index : NO_SIB_INDEX, has_base ? memory.base : NO_BASE);
    } else {
        put_fields(encoding, mode, reg, memory.base);
    }
    if (mode == MODE_8_BITS)
        put(encoding, (uint8_t)memory.displacement);
    else
        put_32(encoding, memory.displacement);
}

MemoryOperand memory_operand_of(const Shape *shape, const uint8_t *bytes)
{
    return (MemoryOperand){shape->base,
                           shape->index,
                           shape->scale,
                           shape->segment,
                           (int32_t)shape_displacement(shape, bytes),
                           false,
                           shape->narrow_address};
}

static Encoding with_memory(uint8_t prefix, uint8_t opcode, bool wide, uint32_t field,
                            MemoryOperand memory)
{
    Encoding encoding = {0};
    if (prefix)
        put(&encoding, prefix);
    if (memory.narrow_address)
        put(&encoding, ADDRESS_SIZE_PREFIX);
    put_rex(&encoding, wide, field, memory.index, memory.base);
    put(&encoding, opcode);
    put_address(&encoding, field, memory);
    return encoding;
}

Encoding encode_memory(MemoryForm form, Register reg, MemoryOperand memory)
{
    static const struct {
        uint8_t opcode;
        bool wide;
        uint8_t extension; /* takes the register's place */
    } forms[] = {
        [MEMORY_LOAD] = {0x8b, true, 0},
        [MEMORY_STORE] = {0x89, true, 0},
        [MEMORY_LOAD_SIGNED_32] = {0x63, true, 0},
        [MEMORY_LOAD_ADDRESS] = {0x8d, true, 0},
        [MEMORY_ADD_TO_REGISTER] = {0x03, true, 0},
        [MEMORY_COMPARE] = {0x3b, true, 0},
        [MEMORY_INCREMENT] = {0xff, true, 0},
        [MEMORY_PUSH] = {0xff, false, 6},
        [MEMORY_JUMP] = {0xff, false, 4},
        [MEMORY_CALL] = {0xff, false, 2},
    };
    uint32_t field = form >= MEMORY_INCREMENT ? forms[form].extension : reg;
    uint8_t prefix = !memory.segment && form == MEMORY_JUMP ? NOTRACK_PREFIX : memory.segment;
    return with_memory(prefix, forms[form].opcode, forms[form].wide, field, memory);
}

Encoding encode_memory_immediate(ImmediateForm form, MemoryOperand memory, int32_t value)
{
    static const uint8_t opcodes[] = {[IMMEDIATE_STORE_8] = 0xc6,
                                      [IMMEDIATE_STORE] = 0xc7,
                                      [IMMEDIATE_ADD] = 0x81,
                                      [IMMEDIATE_ADD_SHORT] = 0x83};
    bool wide = form != IMMEDIATE_STORE_8;
    Encoding encoding = with_memory(memory.segment, opcodes[form], wide, 0, memory);
    if (wide && form != IMMEDIATE_ADD_SHORT)
        put_32(&encoding, value);
    else
        put(&encoding, (uint8_t)value);
    return encoding;
}

static Encoding with_registers(Encoding encoding, uint8_t opcode, bool wide, uint32_t reg,
                               Register operand)
{
    put_rex(&encoding, wide, reg, NO_REGISTER, operand);
    put(&encoding, opcode);
    put_fields(&encoding, MODE_REGISTER, reg, operand);
    return encoding;
}

static Encoding with_immediate(Encoding encoding, int32_t value)
{
    put_32(&encoding, value);
    return encoding;
}

static Encoding with_register_in_opcode(uint8_t opcode, Register reg)
{
    Encoding encoding = {0};
    put_rex(&encoding, false, NO_REGISTER, NO_REGISTER, reg);
    put(&encoding, opcode | (reg & 7));
    return encoding;
}

Encoding encode_move(Register to, Register from)
{
    return with_registers((Encoding){0}, 0x8b, true, to, from);
}

Encoding encode_move_immediate(Register to, int32_t value)
{
    return with_immediate(with_registers((Encoding){0}, 0xc7, true, 0, to), value);
}

Encoding encode_subtract(Register from, Register amount)
{
    return with_registers((Encoding){0}, 0x2b, true, from, amount);
}

Encoding encode_compare(Register reg, int32_t value)
{
    return with_immediate(with_registers((Encoding){0}, 0x81, true, 7, reg), value);
}

static Encoding with_shortest_immediate(uint32_t extension, Register reg, int32_t value)
{
    if (value != (int8_t)value)
        return with_immediate(with_registers((Encoding){0}, 0x81, true, extension, reg), value);
    Encoding encoding = with_registers((Encoding){0}, 0x83, true, extension, reg);
    put(&encoding, (uint8_t)value);
    return encoding;
}

Encoding encode_compare_short(Register reg, int32_t value)
{
    return with_shortest_immediate(7, reg, value);
}

Encoding encode_compare_registers(Register first, Register second)
{
    return with_registers((Encoding){0}, 0x3b, true, first, second);
}

Encoding encode_compare_word(MemoryOperand memory, int32_t value)
{
    return with_immediate(with_memory(memory.segment, 0x81, true, 7, memory), value);
}

Encoding encode_add(Register reg, int32_t value)
{
    return with_shortest_immediate(0, reg, value);
}

Encoding encode_and_32(Register reg, int32_t mask)
{
    return with_immediate(with_registers((Encoding){0}, 0x81, false, 4, reg), mask);
}

Encoding encode_multiply_32(Register to, Register from, uint32_t factor)
{
    return with_immediate(with_registers((Encoding){0}, 0x69, false, to, from), (int32_t)factor);
}

Encoding encode_shift_right_32(Register reg, uint8_t bits)
{
    Encoding encoding = with_registers((Encoding){0}, 0xc1, false, 5, reg);
    put(&encoding, bits);
    return encoding;
}

Encoding encode_push(Register reg)
{
    return with_register_in_opcode(0x50, reg);
}

Encoding encode_push_immediate(int32_t value)
{
    return with_immediate((Encoding){1, {0x68}}, value);
}

Encoding encode_pop(Register reg)
{
    return with_register_in_opcode(0x58, reg);
}

Encoding encode_call(void)
{
    return with_immediate((Encoding){1, {0xe8}}, 0);
}

Encoding encode_call_register(Register reg)
{
    return with_registers((Encoding){0}, 0xff, false, 2, reg);
}

Encoding encode_constant(Register to, uint64_t value)
{
    if (value <= UINT32_MAX)
        return with_immediate(with_register_in_opcode(0xb8, to), (int32_t)value);
    if ((int64_t)value == (int32_t)value)
        return encode_move_immediate(to, (int32_t)value);
    Encoding encoding = {0};
    put_rex(&encoding, true, NO_REGISTER, NO_REGISTER, to);
    put(&encoding, 0xb8 | (to & 7));
    return with_immediate(with_immediate(encoding, (int32_t)value), (int32_t)(value >> 32));
}

/* It always has a REX prefix, without which a byte register could be ah. */
static Encoding in_second_map(Encoding encoding, uint8_t opcode, bool wide, uint32_t reg,
                              Register operand)
{
    put(&encoding, REX | (wide ? REX_WIDE : 0) | high_bit(reg) << 2 | high_bit(operand));
    put(&encoding, SECOND_OPCODE_MAP);
    put(&encoding, opcode);
    put_fields(&encoding, MODE_REGISTER, reg, operand);
    return encoding;
}

Encoding encode_extend(Register to, Register from, uint8_t size, bool is_signed)
{
    if (size == WORD_BYTES)
        return encode_move(to, from);
    if (size == sizeof(uint32_t))
        return with_registers((Encoding){0}, is_signed ? 0x63 : 0x8b, is_signed, to, from);
    return in_second_map((Encoding){0}, (is_signed ? 0xbe : 0xb6) + size - 1, true, to, from);
}

static Encoding with_sized_memory(uint8_t byte_opcode, uint8_t size, uint32_t field,
                                  MemoryOperand memory)
{
    uint8_t prefix = size == sizeof(uint16_t) ? OPERAND_SIZE_PREFIX : 0;
    bool has_rex = high_bit(field) || high_bit(memory.index) || high_bit(memory.base);
    if (size == 1 && field >= RSP && !has_rex)
        prefix = REX;
    return with_memory(prefix, byte_opcode + (size > 1), size == WORD_BYTES, field, memory);
}

Encoding encode_store(MemoryOperand memory, uint8_t size, Register from)
{
    return with_sized_memory(0x88, size, from, memory);
}

Encoding encode_store_immediate(MemoryOperand memory, uint8_t size, int32_t value)
{
    Encoding encoding = with_sized_memory(0xc6, size, 0, memory);
    for (uint32_t i = 0; i < MIN(size, sizeof value); i++)
        put(&encoding, (uint32_t)value >> 8 * i);
    return encoding;
}

Encoding encode_negate(Register reg)
{
    return with_registers((Encoding){0}, 0xf7, true, 3, reg);
}

Encoding encode_shift_left(Register reg, uint8_t bits)
{
    Encoding encoding = with_registers((Encoding){0}, 0xc1, true, 4, reg);
    put(&encoding, bits);
    return encoding;
}

Encoding encode_shift_right_signed(Register reg, uint8_t bits)
{
    Encoding encoding = with_registers((Encoding){0}, 0xc1, true, 7, reg);
    put(&encoding, bits);
    return encoding;
}

Encoding encode_test_self(Register reg, uint8_t size)
{
    Encoding encoding = {0};
    if (size == sizeof(uint16_t))
        put(&encoding, OPERAND_SIZE_PREFIX);
    if (size == 1 && reg >= RSP && reg < R8)
        put(&encoding, REX);
    return with_registers(encoding, size == 1 ? 0x84 : 0x85, size == WORD_BYTES, reg, reg);
}

Encoding encode_test_bits_32(Register reg, uint32_t bits)
{
    return with_immediate(with_registers((Encoding){0}, 0xf7, false, 0, reg), (int32_t)bits);
}

Encoding encode_compare_memory(MemoryOperand memory, uint8_t size, uint16_t value)
{
    Encoding encoding = size == 1 ? with_memory(0, 0x80, false, 7, memory)
                                  : with_memory(OPERAND_SIZE_PREFIX, 0x81, false, 7, memory);
    for (uint32_t i = 0; i < size; i++)
        put(&encoding, value >> 8 * i);
    return encoding;
}

Encoding encode_set_if(uint8_t condition, Register reg)
{
    return in_second_map((Encoding){0}, 0x90 | condition, false, 0, reg);
}

Encoding encode_move_if(uint8_t condition, Register to, Register from, uint8_t size)
{
    return in_second_map((Encoding){0}, 0x40 | condition, size == WORD_BYTES, to, from);
}

Encoding encode_unconditional(const Shape *shape, const uint8_t *bytes)
{
    Encoding encoding = {0};
    uint32_t i = 0;
    for (; bytes[i] != SECOND_OPCODE_MAP; i++)
        put(&encoding, bytes[i]);
    put(&encoding, 0x8b);
    for (i += 2; i < shape->length; i++)
        put(&encoding, bytes[i]);
    return encoding;
}

Encoding encode_read_gs_base(Register to)
{
    return in_second_map((Encoding){1, {0xf3}}, 0xae, true, 1, to);
}

Encoding encode_branch_if_no_count(bool narrow_address)
{
    return narrow_address ? (Encoding){3, {ADDRESS_SIZE_PREFIX, 0xe3}} : (Encoding){2, {0xe3}};
}

Encoding encode_marked_nop(void)
{
    return with_immediate((Encoding){3, {SECOND_OPCODE_MAP, 0x1f, 0x05}}, 0);
}

Encoding encode_move_from_vector(Register to, uint8_t vector)
{
    return in_second_map((Encoding){1, {OPERAND_SIZE_PREFIX}}, 0x7e, true, vector, to);
}

enum { VEX_256 = 4, VEX_66 = 1, VEX_F3 = 2 };

/* A three-byte VEX prefix for the second opcode map, with no third register. */
static Encoding with_vex(uint8_t form, uint8_t opcode, uint32_t reg, uint32_t operand)
{
    uint8_t extensions = (uint8_t)(0xe1 ^ high_bit(reg) << 7 ^ high_bit(operand) << 5);
    return (Encoding){4, {0xc4, extensions, 0x78 | form, opcode}};
}

Encoding encode_move_from_mask(Register to, uint8_t mask)
{
    Encoding encoding = with_vex(0, 0x93, to, mask);
    put_fields(&encoding, MODE_REGISTER, to, mask);
    return encoding;
}

Encoding encode_move_lane_signs(Register to, uint8_t vector, uint8_t lane_size)
{
    Encoding encoding =
        with_vex(VEX_256 | (lane_size == WORD_BYTES ? VEX_66 : 0), 0x50, to, vector);
    put_fields(&encoding, MODE_REGISTER, to, vector);
    return encoding;
}

Encoding encode_store_vector(uint8_t vector, bool is_zmm)
{
    uint8_t extensions = (uint8_t)(0xf1 ^ (vector & 8) << 4 ^ (vector & 16));
    Encoding encoding = is_zmm ? (Encoding){5, {0x62, extensions, 0x7e, 0x48, 0x7f}}
                               : with_vex(VEX_256 | VEX_F3, 0x7f, vector, RSP);
    put_address(&encoding, vector, memory_at(RSP, 0));
    return encoding;
}

Encoding encode_jump_to_register(Register reg)
{
    return with_registers((Encoding){1, {NOTRACK_PREFIX}}, 0xff, false, 4, reg);
}

Encoding encode_jump(bool is_short, int32_t distance)
{
    if (is_short)
        return (Encoding){2, {0xeb, (uint8_t)distance}};
    return with_immediate((Encoding){1, {0xe9}}, distance);
}

Encoding encode_branch(uint8_t condition, bool is_short, int32_t distance)
{
    if (is_short)
        return (Encoding){2, {0x70 | condition, (uint8_t)distance}};
    return with_immediate((Encoding){2, {0x0f, 0x80 | condition}}, distance);
}

void encode_nops(uint8_t *out, size_t size)
{
    static const Encoding nops[] = {
        {1, {0x90}},
        {2, {0x66, 0x90}},
        {3, {0x0f, 0x1f, 0x00}},
        {4, {0x0f, 0x1f, 0x40}},
        {5, {0x0f, 0x1f, 0x44}},
        {6, {0x66, 0x0f, 0x1f, 0x44}},
        {7, {0x0f, 0x1f, 0x80}},
        {8, {0x0f, 0x1f, 0x84}},
        {9, {0x66, 0x0f, 0x1f, 0x84}},
        {10, {0x66, 0x2e, 0x0f, 0x1f, 0x84}},
    };
    while (size > 0) {
        const Encoding *nop = &nops[MIN(size, COUNT(nops)) - 1];
        memcpy(out, nop->bytes, nop->length);
        out += nop->length;
        size -= nop->length;
    }
}

const Encoding RETURN = {1, {RETURN_BYTE}};
const Encoding TRAP = {2, {0x0f, 0x0b}};                             /* ud2 */
const Encoding INDIRECT_TARGET_MARK = {4, {0xf3, 0x0f, 0x1e, 0xfa}}; /* endbr64 */
const Encoding READ_TIME_STAMP = {2, {0x0f, 0x31}};                  /* rdtsc */

Encoding encode_align_down(Register reg, int32_t alignment)
{
    Encoding encoding = with_registers((Encoding){0}, 0x83, true, 4, reg);
    put(&encoding, (uint32_t)-alignment);
    return encoding;
}

Encoding encode_test_bit(MemoryOperand memory, uint32_t bit)
{
    memory.displacement += (int32_t)(bit / 8);
    Encoding encoding = with_memory(memory.segment, 0xf6, false, 0, memory);
    put(&encoding, 1U << bit % 8);
    return encoding;
}

Encoding encode_absolute(const Shape *shape, const uint8_t *bytes, uint32_t address)
{
    Encoding encoding = {0};
    if (shape->length == MAX_INSTRUCTION_BYTES)
        return encoding;
    const uint8_t *prefix = shape->segment ? memchr(bytes, shape->segment, shape->length) : NULL;
    const uint8_t *field = bytes + shape->displacement_offset;
    for (const uint8_t *byte = bytes; byte < field; byte++)
        if (byte != prefix)
            put(&encoding, *byte);
    if (shape->base == RIP) {
        encoding.length--;
        put_address(&encoding, field[-1] >> 3, memory_at(NO_REGISTER, (int32_t)address));
    } else {
        put_32(&encoding, (int32_t)address);
    }
    for (const uint8_t *byte = field + sizeof address; byte < bytes + shape->length; byte++)
        put(&encoding, *byte);
    return encoding;
}

bool name_directly(uint8_t *field, int32_t distance)
{
    enum {
        INDIRECT = 0xff,
        THROUGH_CALL = 0x15,
        THROUGH_JUMP = 0x25,
        CALL = 0xe8,
        LOAD = 0x8b,
        LOAD_ADDRESS = 0x8d
    };
    uint8_t *opcode = field - 2, *modrm = field - 1;
    if (*opcode == INDIRECT && (*modrm == THROUGH_CALL || *modrm == THROUGH_JUMP)) {
        *opcode = ADDRESS_SIZE_PREFIX; /* which does nothing there */
        *modrm = *modrm == THROUGH_CALL ? CALL : JUMP_BYTE;
    } else if (*opcode == LOAD && opcode[-1] >> 3 == (REX | REX_WIDE) >> 3) {
        *opcode = LOAD_ADDRESS;
    } else {
        return false;
    }
    memcpy(field, &distance, sizeof distance);
    return true;
}
