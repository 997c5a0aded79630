#include "passes/terms.h"

/* So many fit in a key. Later terms are merely not found again. */
enum { KEY_ID_BITS = 24 };

static TermId add_term(Terms *terms, Term term)
{
    vec_push(&terms->arena, &terms->all, term);
    return terms->all.count - 1;
}

TermId term_unknown(Terms *terms, Extent extent)
{
    return add_term(terms, (Term){.extent = extent, .kind = TERM_UNKNOWN});
}

Terms terms_open(void)
{
    Terms terms = {0};
    term_unknown(&terms, (Extent){0, UINT64_MAX}); /* NO_TERM */
    return terms;
}

TermId term_number(Terms *terms, uint64_t number)
{
    TermId id = map_get(&terms->numbers, number);
    if (id == NO_INDEX) {
        id = add_term(terms, (Term){.extent = {number, number}, .kind = TERM_NUMBER});
        map_put(&terms->arena, &terms->numbers, number, id);
    }
    return id;
}

static uint64_t calculate(Deed deed, uint8_t size, uint64_t left, uint64_t right)
{
    switch (deed) {
    case DOES_ADD:
        return left + right;
    case DOES_SUBTRACT:
        return left - right;
    case DOES_MULTIPLY:
        return left * right;
    case DOES_AND:
        return left & right;
    case DOES_OR:
        return left | right;
    case DOES_XOR:
        return left ^ right;
    case DOES_SHIFT_LEFT:
        return left << (right & shift_count_mask(size));
    case DOES_SHIFT_RIGHT:
        return left >> (right & shift_count_mask(size));
    default:
        return (uint64_t)(sign_extended(left, size) >> (right & shift_count_mask(size)));
    }
}

/* All bits up to its highest. */
static uint64_t filled(uint64_t number)
{
    return number ? UINT64_MAX >> __builtin_clzll(number) : 0;
}

/* The sums lie together unless only some of them wrap. */
static Extent extent_of_sum(Extent left, Extent right, uint64_t mask)
{
    uint64_t low = (left.low + right.low) & mask, room = mask - low;
    uint64_t left_span = left.high - left.low, right_span = right.high - right.low;
    return left_span <= room && right_span <= room - left_span
               ? (Extent){low, low + left_span + right_span}
               : (Extent){0, mask};
}

static Extent extent_of_product(Extent left, Extent right, uint64_t mask)
{
    uint64_t high;
    return __builtin_mul_overflow(left.high, right.high, &high) || high > mask
               ? (Extent){0, mask}
               : (Extent){left.low * right.low, high};
}

static Extent extent_of_arithmetic(Deed deed, uint8_t size, Extent left, Extent right)
{
    uint64_t mask = size_mask(size), count = right.low & shift_count_mask(size);
    if (extent_is_single(left) && extent_is_single(right)) {
        uint64_t number = calculate(deed, size, left.low, right.low) & mask;
        return (Extent){number, number};
    }
    if (deed == DOES_ADD)
        return extent_of_sum(left, right, mask);
    if (deed == DOES_MULTIPLY)
        return extent_of_product(left, right, mask);
    if (deed == DOES_AND)
        return (Extent){0, MIN(left.high, right.high)};
    if (deed == DOES_OR || deed == DOES_XOR)
        return (Extent){deed == DOES_OR ? MAX(left.low, right.low) : 0,
                        filled(left.high | right.high)};
    if (deed == DOES_SHIFT_LEFT && extent_is_single(right))
        return extent_of_product(left, (Extent){UINT64_C(1) << count, UINT64_C(1) << count}, mask);
    if (deed == DOES_SHIFT_RIGHT || (deed == DOES_SHIFT_SIGNED && left.high <= mask / 2))
        return extent_is_single(right) ? (Extent){left.low >> count, left.high >> count}
                                       : (Extent){0, left.high};
    return (Extent){0, mask};
}

Extent extent_from_inputs(const Term *term, Extent left, Extent right)
{
    uint64_t mask = size_mask(term->size);
    switch (term->kind) {
    case TERM_LOW:
        return (left.low | mask) == (left.high | mask) ? (Extent){left.low & mask, left.high & mask}
                                                       : (Extent){0, mask};
    case TERM_EXTENDED:
        return (Extent){(uint64_t)(left.low > mask / 2 ? sign_extended(left.low, term->size)
                                                       : (int64_t)left.low),
                        (uint64_t)sign_extended(left.high, term->size)};
    case TERM_PATCHED:
        return (Extent){(left.low & ~mask) | right.low, (left.high & ~mask) | right.high};
    case TERM_ARITHMETIC:
        return extent_of_arithmetic(term->detail, term->size, left, right);
    default:
        return term->extent;
    }
}

static TermId intern(Terms *terms, Term term)
{
    term.extent = extent_from_inputs(&term, term_at(terms, term.left).extent,
                                     term_at(terms, term.right).extent);
    if (extent_is_single(term.extent))
        return term_number(terms, term.extent.low);
    if ((term.left | term.right) >> KEY_ID_BITS)
        return add_term(terms, term);
    uint64_t head = (uint64_t)term.detail << 8 | (uint64_t)term.size << 4 | term.kind;
    uint64_t key = (head << KEY_ID_BITS | term.left) << KEY_ID_BITS | term.right;
    TermId id = map_get(&terms->others, key);
    if (id == NO_INDEX) {
        id = add_term(terms, term);
        map_put(&terms->arena, &terms->others, key, id);
    }
    return id;
}

static Term make(TermKind kind, uint8_t size, TermId left, TermId right)
{
    return (Term){{0, size_mask(size)}, left, right, (uint8_t)kind, size, 0, false};
}

TermId term_address(Terms *terms, uint64_t address, bool is_inside)
{
    Term term = make(TERM_ADDRESS, WORD_BYTES, term_number(terms, address), NO_TERM);
    term.extent.low = is_inside;
    return intern(terms, term);
}

TermId term_source(const Terms *terms, TermId id, uint8_t size)
{
    for (;;) {
        const Term *term = &terms->all.items[id];
        if (term->kind < TERM_LOW || term->kind > TERM_PATCHED || term->size < size)
            return id;
        id = term->kind == TERM_PATCHED ? term->right : term->left;
    }
}

TermId term_low(Terms *terms, TermId id, uint8_t size)
{
    if (term_at(terms, id).extent.high > size_mask(size))
        id = term_source(terms, id, size);
    return term_at(terms, id).extent.high > size_mask(size)
               ? intern(terms, make(TERM_LOW, size, id, NO_TERM))
               : id;
}

TermId term_extended(Terms *terms, TermId id, uint8_t size)
{
    return term_at(terms, id).extent.high > size_mask(size) / 2
               ? intern(terms, make(TERM_EXTENDED, size, id, NO_TERM))
               : id;
}

TermId term_patched(Terms *terms, TermId whole, TermId low, uint8_t size)
{
    if (term_at(terms, whole).extent.high <= size_mask(size))
        return low;
    return term_low(terms, whole, size) == low
               ? whole
               : intern(terms, make(TERM_PATCHED, size, whole, low));
}

TermId term_loaded(Terms *terms, TermId address, uint8_t size)
{
    return intern(terms, make(TERM_LOADED, size, address, NO_TERM));
}

static bool is_neutral(Deed deed, Extent left, uint64_t number)
{
    if (deed == DOES_AND)
        return (filled(left.high) & ~number) == 0;
    return number == (deed == DOES_MULTIPLY);
}

static TermId operate(Terms *terms, Deed deed, uint8_t size, TermId left, TermId right)
{
    Term term = make(TERM_ARITHMETIC, size, left, right);
    term.detail = (uint8_t)deed;
    return intern(terms, term);
}

static TermId with_number(Terms *terms, Deed deed, uint8_t size, TermId left, uint64_t number)
{
    if (deed == DOES_SUBTRACT) {
        deed = DOES_ADD;
        number = -number;
    }
    Term inner = term_at(terms, left);
    if (deed == DOES_ADD && inner.kind == TERM_ARITHMETIC && inner.detail == DOES_ADD &&
        inner.size == size && term_at(terms, inner.right).kind == TERM_NUMBER) {
        left = inner.left;
        number += term_at(terms, inner.right).extent.low;
    }
    number &= size_mask(size);
    if (deed == DOES_XOR && inner.kind == TERM_TRUTH && number == 1)
        return term_truth(terms, inner.left, inner.detail ^ 1);
    return is_neutral(deed, term_at(terms, left).extent, number)
               ? left
               : operate(terms, deed, size, left, term_number(terms, number));
}

TermId term_arithmetic(Terms *terms, Deed deed, uint8_t size, TermId left, TermId right)
{
    bool commutes = deed < DOES_SUBTRACT;
    if (term_at(terms, right).kind == TERM_NUMBER)
        return with_number(terms, deed, size, left, term_at(terms, right).extent.low);
    if (commutes && term_at(terms, left).kind == TERM_NUMBER)
        return with_number(terms, deed, size, right, term_at(terms, left).extent.low);
    if (left == right && (deed == DOES_AND || deed == DOES_OR))
        return left;
    if (left == right && (deed == DOES_XOR || deed == DOES_SUBTRACT))
        return term_number(terms, 0);
    return commutes ? operate(terms, deed, size, MIN(left, right), MAX(left, right))
                    : operate(terms, deed, size, left, right);
}

TermId term_comparison(Terms *terms, uint8_t size, TermId left, TermId right)
{
    terms->all.items[left].is_compared = terms->all.items[right].is_compared = true;
    return intern(terms, make(TERM_COMPARISON, size, left, right));
}

TermId term_truth(Terms *terms, TermId flags, uint8_t condition)
{
    return intern(terms, (Term){{0, 1}, flags, NO_TERM, TERM_TRUTH, 1, condition, false});
}
