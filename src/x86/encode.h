/* encode.h - the few instructions that hone adds. Whatever the linker fills in later gets a
 * 32-bit field. */
#pragma once

#include "x86/shape.h"

enum {
    MAX_INSTRUCTION_BYTES = 15,
    SHORT_JUMP_BYTES = 2,
    JUMP_BYTES = 5,
    BRANCH_BYTES = 6,
    RED_ZONE_BYTES = 128,
    WORD_BYTES = 8,
    CACHE_LINE_BYTES = 64,
    BREAKPOINT_BYTE = 0xcc,
    RETURN_BYTE = 0xc3,
    JUMP_BYTE = 0xe9, /* with a 32-bit distance */
};

typedef struct {
    uint8_t length;
    uint8_t bytes[MAX_INSTRUCTION_BYTES];
} Encoding;

typedef struct {
    uint8_t base, index, scale, segment;
    int32_t displacement;
    bool wide_displacement; /* 32 bits even if 8 would do */
    bool narrow_address;
} MemoryOperand;

static inline MemoryOperand memory_at(Register base, int32_t displacement)
{
    return (MemoryOperand){(uint8_t)base, NO_REGISTER, 1, SEGMENT_NONE, displacement, false, false};
}

static inline MemoryOperand memory_indexed(Register base, Register index, uint8_t scale)
{
    return (MemoryOperand){(uint8_t)base, (uint8_t)index, scale, SEGMENT_NONE, 0, false, false};
}

MemoryOperand memory_operand_of(const Shape *shape, const uint8_t *bytes);

/* Each works on whole registers unless its name says 32. */
typedef enum {
    MEMORY_LOAD,
    MEMORY_STORE,
    MEMORY_LOAD_SIGNED_32,
    MEMORY_LOAD_ADDRESS,
    MEMORY_ADD_TO_REGISTER,
    MEMORY_COMPARE,   /* the register less the memory */
    MEMORY_INCREMENT, /* this and the rest take no register */
    MEMORY_PUSH,
    MEMORY_JUMP,
    MEMORY_CALL,
} MemoryForm;

typedef enum {
    IMMEDIATE_STORE_8,
    IMMEDIATE_STORE,
    IMMEDIATE_ADD,
    IMMEDIATE_ADD_SHORT
} ImmediateForm;

Encoding encode_memory(MemoryForm form, Register reg, MemoryOperand memory);
Encoding encode_memory_immediate(ImmediateForm form, MemoryOperand memory, int32_t value);
Encoding encode_move(Register to, Register from);
Encoding encode_move_immediate(Register to, int32_t value);
Encoding encode_subtract(Register from, Register amount);
Encoding encode_compare(Register reg, int32_t value);
Encoding encode_compare_short(Register reg, int32_t value); /* 8 bits if they will do */
Encoding encode_compare_registers(Register first, Register second);
Encoding encode_compare_word(MemoryOperand memory, int32_t value);
Encoding encode_add(Register reg, int32_t value);
Encoding encode_and_32(Register reg, int32_t mask);
Encoding encode_multiply_32(Register to, Register from, uint32_t factor);
Encoding encode_shift_right_32(Register reg, uint8_t bits);
Encoding encode_push(Register reg);
Encoding encode_push_immediate(int32_t value);
Encoding encode_pop(Register reg);
Encoding encode_call(void);
Encoding encode_call_register(Register reg);

/* Sizes are in bytes. */
Encoding encode_constant(Register to, uint64_t value); /* the shortest that keeps the flags */
Encoding encode_extend(Register to, Register from, uint8_t size, bool is_signed);
Encoding encode_store(MemoryOperand memory, uint8_t size, Register from);
Encoding encode_store_immediate(MemoryOperand memory, uint8_t size, int32_t value);
Encoding encode_negate(Register reg);
Encoding encode_shift_left(Register reg, uint8_t bits);
Encoding encode_shift_right_signed(Register reg, uint8_t bits);
Encoding encode_test_self(Register reg, uint8_t size);
Encoding encode_test_bits_32(Register reg, uint32_t bits);
Encoding encode_compare_memory(MemoryOperand memory, uint8_t size, uint16_t value); /* 1 or 2 */
Encoding encode_set_if(uint8_t condition, Register reg); /* its low byte */
Encoding encode_move_if(uint8_t condition, Register to, Register from, uint8_t size); /* 4 or 8 */
Encoding encode_unconditional(const Shape *shape, const uint8_t *bytes); /* a cmov as a mov */
Encoding encode_read_gs_base(Register to);
Encoding encode_branch_if_no_count(bool narrow_address); /* jrcxz */

/* The no-op of a site (metrics/sites.h). */
extern const Encoding SITE_NO_OP;

/* The same instruction with (%rsp), or another memory operand. Empty if there is no such form. */
Encoding encode_on_stack(const Shape *shape, const uint8_t *bytes);
Encoding encode_rebased(const Shape *shape, const uint8_t *bytes, Register base,
                        int32_t displacement);

/* Makes a load, a call or a jump through a RIP-relative word name what the word holds, which lies
 * at `distance`. It starts no more than DIRECT_FORM_LEAD bytes before its field, but for prefixes,
 * and keeps its length. False for any other instruction. */
enum { DIRECT_FORM_LEAD = 3 };
bool name_directly(uint8_t *field, int32_t distance);

/* A no-op with a RIP-relative operand. */
Encoding encode_marked_nop(void);

Encoding encode_move_from_vector(Register to, uint8_t vector); /* its low word */
Encoding encode_move_from_mask(Register to, uint8_t mask);     /* one of k0 to k7 */

/* A bit for each lane of a ymm register: its sign. */
Encoding encode_move_lane_signs(Register to, uint8_t vector, uint8_t lane_size);

/* Stores a whole ymm or zmm register at the stack pointer. */
Encoding encode_store_vector(uint8_t vector, bool is_zmm);

extern const Encoding PUSH_FLAGS, POP_FLAGS, CLEAR_DIRECTION, SET_DIRECTION;

/* Register and memory jumps carry `notrack`: a new table may lead to blocks with no endbr64. */
Encoding encode_jump_to_register(Register reg);

/* Distances count from the end of the instruction. */
Encoding encode_jump(bool is_short, int32_t distance);
Encoding encode_branch(uint8_t condition, bool is_short, int32_t distance);

/* Copying the arithmetic flags to ax and back is several times quicker than pushf and popf. */
enum { FLAG_COPY_STEPS = 2 };
extern const Encoding FLAGS_TO_AX[FLAG_COPY_STEPS], FLAGS_FROM_AX[FLAG_COPY_STEPS];

extern const Encoding RETURN, TRAP, INDIRECT_TARGET_MARK, READ_TIME_STAMP;

/* Fills `size` bytes with as few no-ops as will do. */
void encode_nops(uint8_t *out, size_t size);

Encoding encode_align_down(Register reg, int32_t alignment); /* up to 128 */
Encoding encode_test_bit(MemoryOperand memory, uint32_t bit);

/* The same instruction with `address` in place of one that is relative to RIP, or that is a mere
 * offset in a segment. Empty if it would be too long. */
Encoding encode_absolute(const Shape *shape, const uint8_t *bytes, uint32_t address);
