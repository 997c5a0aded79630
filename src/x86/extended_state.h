/* extended_state.h - the processor's state beyond the general registers and the arithmetic flags:
 * what an instruction does to it, and the instructions that save it on the stack. */
#pragma once

#include "x86/encode.h"

/* A bit for each of xmm0 to xmm15. */
typedef uint16_t VectorSet;

enum {
    VECTOR_COUNT = 16,
    ALL_VECTORS = 0xffff,
    RESULT_VECTORS = 0x3,
    VECTOR_BYTES = 16,
    WIDE_VECTOR_BYTES = 32,

    /* For xsave: x87, SSE, AVX and the three parts of AVX-512, and the most room that they take. */
    SAVED_COMPONENTS = 0xe7,
    LEGACY_AREA_BYTES = 512,
    SAVE_HEADER_BYTES = 64,
    SAVE_AREA_BYTES = 2688,
    SAVE_AREA_ALIGNMENT = 64,

    MXCSR_STICKY_FLAGS = 0x3f,
    MXCSR_DEFAULT = 0x1f80,
    DIRECTION_FLAG_BIT = 10,
};

typedef struct {
    VectorSet written;
    bool uses_avx;       /* and so may change the upper parts of vector registers, or masks */
    bool uses_x87;       /* or MMX */
    bool uses_mxcsr;     /* depends on its modes, or may set its flags */
    bool uses_direction; /* the flag */
} ExtendedUse;

/* It decodes afresh, which is slow. */
void add_extended_use(ExtendedUse *use, const Shape *shape, const uint8_t *bytes);
void merge_extended_use(ExtendedUse *use, const ExtendedUse *more);

/* The name of some of that state which the first instruction writes and the second does not; or
 * NULL. The second may be NULL. Both are decoded afresh. */
const char *find_other_write(const Shape *shape, const uint8_t *bytes, const Shape *other,
                             const uint8_t *other_bytes);

typedef enum {
    STATE_SAVE_VECTOR,
    STATE_LOAD_VECTOR,
    STATE_SAVE_WIDE_VECTOR,
    STATE_LOAD_WIDE_VECTOR,
    STATE_SAVE_MXCSR, /* this and the rest take no vector */
    STATE_LOAD_MXCSR,
    STATE_SAVE_LEGACY, /* fxsave */
    STATE_LOAD_LEGACY,
    STATE_SAVE_ALL, /* xsave */
    STATE_LOAD_ALL,
} StateForm;

/* With memory at `offset` from the stack pointer. */
Encoding encode_state(StateForm form, uint32_t vector, int32_t offset);

extern const Encoding RESET_X87;
