/* bindings.h - how a copy in a process calls past a slot that the loader fills.
 *
 * A guard compares the slot with a cell, which is a word in the overlay's read-only data. If they
 * differ, the call goes on as it always did. hone fills a slot's cells once, before the copy first
 * runs, with facts that hold whatever the slot does later. So nothing has to notice lazy binding,
 * or a slot that is rewritten. A cell that hone has not filled equals no address. */
#pragma once

#include "elf/module.h"

typedef enum {
    CELL_TARGET,   /* the next cell's copy, or else the same; it is written before that one */
    CELL_FUNCTION, /* what the slot holds, or is likely to */
    CELL_INLINED,  /* where the function lies whose head was inlined */
    CELL_KINDS,
} CellKind;

#define EMPTY_CELL UINT64_MAX

/* The target of a REFERENCE_CELL is the slot's address plus the kind, so slots must be aligned. */
enum { SLOT_ALIGNMENT = 8 };

/* Plain data, for packages. Addresses are link-time addresses. */
typedef struct {
    uint64_t slot;
    uint64_t unbound;                        /* what the file has there */
    uint64_t function;                       /* a guess at what the loader will put there */
    uint8_t provider[MODULE_IDENTITY_BYTES]; /* the module that has it */
    uint64_t is_needed; /* the slot's own module names that one as a library that it needs */
} Binding;

/* A 32-bit field holds such a target as its distance from here. */
static inline uint64_t cell_origin(const Module *module)
{
    return module->image.start - module->image.start % SLOT_ALIGNMENT;
}
