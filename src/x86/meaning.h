/* meaning.h - what an integer instruction computes, as `to = left ACTION right`, and what the
 * conditions say of the flags. */
#pragma once

#include "x86/comparisons.h"
#include "x86/encode.h"

/* From DOES_COMPUTE on, it changes only its destinations and the flags, and only its memory
 * operand can fault. Those that take one input have it as `right`. */
typedef enum {
    DOES_ANYTHING, /* runs other code, which may read and change any register */
    DOES_OTHER,
    DOES_COMPUTE, /* something that is not followed */
    DOES_MOVE,    /* and fills up with zeros */
    DOES_SIGN_EXTEND,
    DOES_ADDRESS,
    DOES_SET_IF,
    DOES_MOVE_IF,
    DOES_ADD,
    DOES_MULTIPLY,
    DOES_AND,
    DOES_OR,
    DOES_XOR,
    DOES_SUBTRACT,
    DOES_SHIFT_LEFT,
    DOES_SHIFT_RIGHT,
    DOES_SHIFT_SIGNED,
} Deed;

typedef struct {
    uint8_t deed, size;
    Operand to, left, right; /* OPERAND_OTHER where there is none, as `to` in a comparison */
    int64_t immediate;
    RegisterSet like_comparison; /* the flags that end up as if it compared `left` with `right` */
    RegisterSet like_test;       /* the same for its result and 0 */
} Meaning;

Meaning meaning_of(const Shape *shape, const uint8_t *bytes);

/* The same as DOES_ANYTHING, but quicker. */
bool shape_does_anything(const Shape *shape);

/* Registers that some processors wait for, though the result does not depend on them. */
RegisterSet false_dependences(const Shape *shape);

/* The bits of its count that a shift of that size heeds. */
static inline uint8_t shift_count_mask(uint8_t size)
{
    return size == WORD_BYTES ? 63 : 31;
}

/* A write of fewer bytes than this keeps the rest of the register; any other clears it. */
enum { CLEARING_WRITE_BYTES = 4 };

enum { CONDITION_NO_OVERFLOW = 1, AUXILIARY_FLAG = CARRY_FLAG << 2 };

/* A set of states of the five flags that conditions test. */
typedef uint32_t Outcomes;

#define ALL_OUTCOMES UINT32_MAX

Outcomes outcomes_where(uint8_t condition);
RegisterSet flags_tested_by(uint8_t condition);

/* Those that a comparison can have. */
Outcomes comparison_outcomes(void);

/* What a comparison's outcomes say of that with its operands the other way round. */
Outcomes mirrored_outcomes(Outcomes outcomes);

Encoding encode_clear(Register reg); /* changes the flags */
