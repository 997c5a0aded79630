/* operands.h - all of an instruction's operands, the implicit ones last. */
#pragma once

#include "base/map.h"
#include "base/vec.h"
#include "x86/shape.h"

/* These follow the general registers. */
enum {
    NAMED_FLAGS = REGISTER_COUNT,
    NAMED_RIP,
    NAMED_VECTOR, /* and 31 more */
    NAMED_OTHER = NAMED_VECTOR + 32,
    NAMED_NONE,
};

typedef enum { FORM_NONE, FORM_REGISTER, FORM_IMMEDIATE, FORM_MEMORY, FORM_ADDRESS } OperandForm;

typedef struct {
    int64_t value; /* a distance from RIP has become an address */
    uint16_t size;
    uint16_t exact; /* Zydis's number of its register or index, if name and size do not tell */
    uint8_t form, reg, index, scale, segment;
    bool is_read, is_written, is_implicit;
    bool is_high_byte, is_narrow;
} FullOperand;

typedef struct ShapeOperands ShapeOperands;

/* So that Zydis is asked once for each shape. A zeroed one is ready; it must not outlive them. */
typedef struct {
    IndexMap numbers;
    VEC(const ShapeOperands *) shapes;
    Arena arena;
} OperandCache;

/* FORM_NONE past the last. */
FullOperand instruction_operand(OperandCache *cache, const Shape *shape, const uint8_t *bytes,
                                uint64_t address, size_t index);
