/* conventions.h - how functions treat their callers: whether they return, and whether they pass
 * flags or use their return address, which the ABI does not provide for. */
#pragma once

#include "code/program.h"

/* Whether the code at `address` reads one of `flags` before it sets them, calls or returns. */
bool reads_flags_from(const Program *program, Decoder *decoder, uint64_t address,
                      RegisterSet flags);

typedef enum {
    RETURN_ADDRESS_PLAIN,
    RETURN_ADDRESS_FOLLOWED, /* it reads what the address points at, or returns past it */
    RETURN_ADDRESS_HANDLED,  /* it replaces or drops the address, or saves it as setjmp does */
} ReturnAddressUse;

/* As far as the function's first instructions show. */
ReturnAddressUse return_address_use(const Program *program, Decoder *decoder, const Region *entry);

/* Whether the stack pointer may get another stack's value, as in a coroutine switch or longjmp. */
bool may_switch_stacks(const Shape *shape);

/* Spreads what the sweep found in each region to the regions that call it or jump to it. */
void propagate_conventions(Program *program);

/* A shift keeps the flags only if its count is zero, which a shape alone cannot rule out. */
static inline RegisterSet surely_killed(const Shape *shape, const uint8_t *bytes)
{
    enum { COUNT_MASK = 31 };
    bool shifts = shape->shifts_by_constant &&
                  (!shape->immediate_size || (shape_immediate(shape, bytes) & COUNT_MASK));
    return shape->kills | (shifts ? shape->writes & ARITHMETIC_FLAGS : 0);
}
