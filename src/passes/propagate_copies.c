/* propagate_copies.c - reads a value from the register that had it first, so that the moves in
 * between may turn out dead. */
#include "passes/value_walk.h"
#include "x86/renaming.h"

/* A register that has had the low bytes of `reg` for longer, or NO_REGISTER. */
static Register find_original(const Visit *visit, Register reg, uint8_t size)
{
    const Knowledge *known = visit->known;
    const Shape *shape = visit->instruction->shape;
    RegisterSet barred = visit->run->liveness.always;
    barred |= shape->operation == OP_MOVE && !shape->access_count ? shape->writes : 0;
    Register holder = find_holder(visit->valuer, known, known->registers[reg], size, ~barred);
    return holder != NO_REGISTER && known->written_at[holder] < known->written_at[reg]
               ? holder
               : NO_REGISTER;
}

static void read_original_of(Visit *visit, Register reg)
{
    const Shape *shape = visit->instruction->shape;
    const uint8_t *bytes = visit->instruction->bytes;
    if (term_at(&visit->valuer->terms, visit->known->registers[reg]).kind == TERM_NUMBER ||
        find_original(visit, reg, CLEARING_WRITE_BYTES) == NO_REGISTER)
        return;
    uint8_t size = widest_read(shape, bytes, reg);
    Register original = find_original(visit, reg, MAX(size, CLEARING_WRITE_BYTES));
    if (original == NO_REGISTER)
        return;
    Encoding encoding = encode_with_source(shape, bytes, reg, original);
    const Shape *renamed = decode(visit->run->function->decoder, encoding.bytes, encoding.length);
    if (renamed && !(renamed->reads & REGISTER_BIT(reg)) &&
        (encoding.length <= shape->length || visit_is_last_use(visit, reg)))
        visit_replace(visit, encoding);
}

static void read_originals(Visit *visit)
{
    const Shape *shape = visit->instruction->shape;
    RegisterSet always = visit->run->liveness.always;
    if (shape->writes & always)
        return;
    for (RegisterSet rest = shape->reads & GENERAL_REGISTERS & ~always; rest; rest &= rest - 1)
        read_original_of(visit, (Register)__builtin_ctz(rest));
}

static void propagate_copies(PassRun *run)
{
    rewrite_by_values(run, read_originals);
}

const Pass PROPAGATE_COPIES = {"propagate-copies",
                               "reads a value from the register that had it first", ALL_ANALYSES,
                               SAME_GRAPH, propagate_copies};
