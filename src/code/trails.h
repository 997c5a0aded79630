/* trails.h - what becomes of an address of code in the instructions after the one that takes it. */
#pragma once

#include "code/program.h"

/* What compilers give any function, so that tags may take the bits below. */
enum { POINTER_ALIGNMENT = 16 };

/* Each is worse than those before it. */
typedef enum {
    USE_PLAIN,    /* called, stored, passed on or hashed */
    USE_PRYING,   /* that one function must keep its address */
    USE_MEASURED, /* it tells of other functions' addresses too */
} Use;

typedef struct {
    Use use;
    bool may_be_read;  /* or written, as data */
    bool is_read_soon; /* before any taken branch or call, so on a way that can run */
    uint64_t other;    /* an address of code that it is subtracted from or ordered with; or 0 */
} AddressFate;

/* The address in the code, or at its end, that the instruction computes, has as a constant or finds
 * in the global offset table; or 0. */
uint64_t code_named_by(const Program *program, const Shape *shape, const uint8_t *bytes,
                       uint64_t address);

/* The instruction that ends at `next` has the address as its result, or reads it from a slot. */
AddressFate follow_address(const Program *program, Decoder *decoder, const Shape *shape,
                           uint64_t next);
