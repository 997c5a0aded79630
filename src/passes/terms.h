/* terms.h - value numbers. A term names a 64-bit value by how it was computed, and the same
 * computation always gets the same number. An operation of fewer bytes takes and gives values
 * that are filled up with zeros. */
#pragma once

#include "base/map.h"
#include "base/vec.h"
#include "x86/meaning.h"

typedef uint32_t TermId;

enum { NO_TERM = 0 };

/* Both ends are included. */
typedef struct {
    uint64_t low, high;
} Extent;

typedef enum {
    TERM_UNKNOWN,
    TERM_NUMBER,
    TERM_ADDRESS,    /* the number `left` plus the module's load bias */
    TERM_LOW,        /* `size` bytes of `left` */
    TERM_EXTENDED,   /* `left`, of `size` bytes, with its sign spread */
    TERM_PATCHED,    /* `left` with `right` as its low `size` bytes */
    TERM_LOADED,     /* `size` bytes of constant data at `left` */
    TERM_ARITHMETIC, /* `detail` is the Deed */
    TERM_COMPARISON, /* the flags after one */
    TERM_TRUTH,      /* 1 if the flags `left` meet the condition `detail`, else 0 */
} TermKind;

typedef struct {
    Extent extent; /* wherever it is computed */
    TermId left, right;
    uint8_t kind, size, detail;
    bool is_compared;
} Term;

typedef struct {
    Arena arena;
    VEC(Term) all;
    IndexMap numbers, others;
} Terms;

static inline uint64_t size_mask(uint8_t size)
{
    return UINT64_MAX >> (64 - 8 * size);
}

static inline int64_t sign_extended(uint64_t value, uint8_t size)
{
    return signed_field((const uint8_t *)&value, size);
}

static inline bool extent_is_single(Extent extent)
{
    return extent.low == extent.high;
}

static inline Extent extent_hull(Extent a, Extent b)
{
    return (Extent){MIN(a.low, b.low), MAX(a.high, b.high)};
}

/* A copy, as making a term may move the others. */
static inline Term term_at(const Terms *terms, TermId id)
{
    return terms->all.items[id];
}

/* The caller frees the arena. */
Terms terms_open(void);

TermId term_unknown(Terms *terms, Extent extent);
TermId term_number(Terms *terms, uint64_t number);
TermId term_address(Terms *terms, uint64_t address, bool is_inside);
TermId term_low(Terms *terms, TermId id, uint8_t size);
TermId term_extended(Terms *terms, TermId id, uint8_t size);
TermId term_patched(Terms *terms, TermId whole, TermId low, uint8_t size);
TermId term_loaded(Terms *terms, TermId address, uint8_t size);
TermId term_arithmetic(Terms *terms, Deed deed, uint8_t size, TermId left, TermId right);
TermId term_comparison(Terms *terms, uint8_t size, TermId left, TermId right);
TermId term_truth(Terms *terms, TermId flags, uint8_t condition);

/* The oldest term that is known to have the same low `size` bytes. */
TermId term_source(const Terms *terms, TermId id, uint8_t size);

/* What the term can be, given that of its inputs. */
Extent extent_from_inputs(const Term *term, Extent left, Extent right);
