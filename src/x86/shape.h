/* shape.h - what an instruction does, apart from its displacement and immediate values. A large
 * program has millions of instructions but few shapes, so instructions share them. */
#pragma once

#include <string.h>

#include "base/common.h"

/* In the order of their encodings. */
typedef enum {
    RAX,
    RCX,
    RDX,
    RBX,
    RSP,
    RBP,
    RSI,
    RDI,
    R8,
    R9,
    R10,
    R11,
    R12,
    R13,
    R14,
    R15,
    REGISTER_COUNT,
    RIP = REGISTER_COUNT,
    NO_REGISTER,
} Register;

/* A bit for each general register, then one for each arithmetic flag. */
typedef uint32_t RegisterSet;

#define REGISTER_BIT(reg) ((RegisterSet)1 << (reg))

enum {
    GENERAL_REGISTERS = 0xffff,
    CALLER_SAVED = 0x0fc7,
    RESULT_REGISTERS = 1 << RAX | 1 << RDX,
    CARRY_FLAG = 1 << REGISTER_COUNT,
    ARITHMETIC_FLAGS = 0x3f << REGISTER_COUNT,
    FLAGS_THAT_INCREMENT_SETS = ARITHMETIC_FLAGS & ~CARRY_FLAG,
};

typedef enum {
    FLOW_NEXT,
    FLOW_JUMP,
    FLOW_BRANCH,
    FLOW_COUNTED_BRANCH, /* loop, jrcxz and their kin: an 8-bit reach and no inverse */
    FLOW_CALL,
    FLOW_INDIRECT_CALL,
    FLOW_INDIRECT_JUMP,
    FLOW_RETURN,
    FLOW_SYSTEM, /* enters the kernel, and usually comes back */
    FLOW_TRAP,
    FLOW_UNSUPPORTED, /* far transfers, transactions, 32-bit relative addresses */
} Flow;

/* The operations that some analysis follows. */
typedef enum {
    OP_OTHER,
    OP_NOP,
    OP_SITE, /* the no-op of a mark (metrics/sites.h), which is never padding */
    OP_BREAKPOINT,
    OP_HALT,
    OP_END_BRANCH, /* endbr64 */
    OP_SYSCALL,
    OP_MOVE,
    OP_MOVE_IF,
    OP_EXCHANGE,
    OP_ZERO_EXTEND,
    OP_SIGN_EXTEND,
    OP_LOAD_ADDRESS,
    OP_ADD,
    OP_SUBTRACT,
    OP_AND,
    OP_CLEAR, /* xor or sub of a register with itself */
    OP_SHIFT_RIGHT,
    OP_COMPARE,
    OP_SET_FS, /* wrfsbase */
    OP_PUSH,
    OP_POP,
} KnownOperation;

/* The low four bits of a conditional jump's opcode. Flipping bit 0 inverts one. */
typedef enum {
    CONDITION_BELOW = 2,
    CONDITION_ABOVE_OR_EQUAL = 3,
    CONDITION_EQUAL = 4,
    CONDITION_NOT_EQUAL = 5,
    CONDITION_BELOW_OR_EQUAL = 6,
    CONDITION_ABOVE = 7,
} Condition;

typedef enum {
    OPERAND_OTHER,
    OPERAND_REGISTER, /* the low `size` bytes of a general register */
    OPERAND_MEMORY,
    OPERAND_IMMEDIATE,
} OperandKind;

typedef struct {
    uint8_t kind, reg, size;
} Operand;

typedef enum { SEGMENT_NONE, SEGMENT_FS = 0x64, SEGMENT_GS = 0x65 } SegmentPrefix;

typedef struct {
    const struct Access *accesses; /* see accesses.h */
    RegisterSet reads;
    RegisterSet writes; /* may change */
    RegisterSet kills;  /* always overwrites whole */
    uint16_t mnemonic;  /* a hash of its name */
    uint16_t opcode;    /* see opcodes.h */
    uint8_t category;
    uint8_t access_count;
    uint8_t length;
    uint8_t head_length; /* the bytes before any displacement or immediate */
    uint8_t flow, operation, condition;
    uint8_t displacement_offset, displacement_size;
    uint8_t immediate_offset, immediate_size; /* also a branch's distance */
    uint8_t base, index, scale, segment;      /* of the memory operand */
    Operand operands[2];                      /* destination first */
    bool has_memory_operand, writes_memory;
    bool narrow_address;     /* computed in 32 bits */
    bool shifts_by_constant; /* or rotates; by one if it has no immediate */
    bool uses_gs;
    bool implausible; /* privileged, port I/O or zero bytes: more likely data than code */
    bool is_odd;      /* compilers do without it, or nearly */
} Shape;

static inline int64_t signed_field(const uint8_t *field, uint8_t size)
{
    int16_t half;
    int32_t word;
    int64_t whole;
    switch (size) {
    case sizeof(int8_t):
        return (int8_t)*field;
    case sizeof half:
        memcpy(&half, field, sizeof half);
        return half;
    case sizeof word:
        memcpy(&word, field, sizeof word);
        return word;
    case sizeof whole:
        memcpy(&whole, field, sizeof whole);
        return whole;
    default:
        return 0;
    }
}

static inline int64_t shape_displacement(const Shape *shape, const uint8_t *bytes)
{
    return signed_field(bytes + shape->displacement_offset, shape->displacement_size);
}

static inline int64_t shape_immediate(const Shape *shape, const uint8_t *bytes)
{
    return signed_field(bytes + shape->immediate_offset, shape->immediate_size);
}

/* The immediate as the destination operand's width sees it. */
static inline uint64_t shape_unsigned_immediate(const Shape *shape, const uint8_t *bytes)
{
    uint8_t size = shape->operands[0].size;
    uint64_t value = (uint64_t)shape_immediate(shape, bytes);
    return size && size < sizeof value ? value & (((uint64_t)1 << 8 * size) - 1) : value;
}

/* Of an instruction that writes memory, which is always one of its first two operands. */
static inline uint8_t shape_memory_size(const Shape *shape)
{
    return shape->operands[shape->operands[0].kind == OPERAND_MEMORY ? 0 : 1].size;
}

static inline bool shape_is_direct_transfer(const Shape *shape)
{
    return shape->flow >= FLOW_JUMP && shape->flow <= FLOW_CALL;
}

static inline bool shape_is_call(const Shape *shape)
{
    return shape->flow == FLOW_CALL || shape->flow == FLOW_INDIRECT_CALL;
}

/* Whether control never reaches the next instruction. */
static inline bool shape_is_terminator(const Shape *shape)
{
    return shape->flow == FLOW_JUMP || shape->flow == FLOW_INDIRECT_JUMP ||
           shape->flow == FLOW_RETURN || shape->flow == FLOW_TRAP;
}

static inline bool shape_is_padding(const Shape *shape)
{
    return shape->operation == OP_NOP || shape->operation == OP_BREAKPOINT;
}

/* Whether a record must not be moved past it: it may run other code, or move the thread's data. */
static inline bool shape_is_barrier(const Shape *shape)
{
    return shape->operation == OP_SITE || shape->operation == OP_SET_FS;
}

/* The address that a direct transfer or a RIP-relative operand names; else 0. */
static inline uint64_t shape_target(const Shape *shape, const uint8_t *bytes, uint64_t address)
{
    if (shape_is_direct_transfer(shape))
        return address + shape->length + (uint64_t)shape_immediate(shape, bytes);
    if (shape->base == RIP)
        return address + shape->length + (uint64_t)shape_displacement(shape, bytes);
    return 0;
}

static inline bool operand_is_register(Operand operand, uint8_t min_size)
{
    return operand.kind == OPERAND_REGISTER && operand.size >= min_size;
}
