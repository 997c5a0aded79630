/* reuse_values.c - what a register holds already is not computed or loaded again. The only loads
 * that can be known are those of constant data and of private stack slots. */
#include "passes/value_walk.h"
#include "x86/renaming.h"

static Register holder_of(const Visit *visit, TermId term, uint8_t size)
{
    return find_holder(visit->valuer, visit->known, term, size, ~visit->run->liveness.always);
}

static bool is_as_cheap_as_move(const Visit *visit)
{
    const Shape *shape = visit->instruction->shape;
    return !shape->access_count &&
           (visit->evaluation.meaning.deed == DOES_MOVE ||
            term_at(&visit->valuer->terms, visit->evaluation.whole).kind == TERM_NUMBER);
}

static bool reuse_result(Visit *visit)
{
    Operand to = visit->evaluation.meaning.to;
    if (!visit_only_computes(visit) || to.size < CLEARING_WRITE_BYTES || is_as_cheap_as_move(visit))
        return false;
    Register holder = holder_of(visit, visit->evaluation.whole, to.size);
    return holder != NO_REGISTER &&
           visit_replace(visit, encode_extend(to.reg, holder, to.size, false));
}

static void reuse_load(Visit *visit)
{
    const Shape *shape = visit->instruction->shape;
    const Evaluation *evaluation = &visit->evaluation;
    if (!evaluation->is_pure || !shape->access_count ||
        (shape->writes & visit->run->liveness.always))
        return;
    uint32_t operand = shape->operands[0].kind != OPERAND_MEMORY;
    TermId loaded =
        evaluation->meaning.left.kind == OPERAND_MEMORY ? evaluation->left : evaluation->right;
    Register holder = holder_of(visit, loaded, shape->operands[operand].size);
    if (holder != NO_REGISTER)
        visit_replace(visit,
                      encode_with_register(shape, visit->instruction->bytes, operand, holder));
}

static void reuse(Visit *visit)
{
    if (visit_is_idle(visit))
        visit_remove(visit);
    else if (!reuse_result(visit))
        reuse_load(visit);
}

static void reuse_values(PassRun *run)
{
    rewrite_by_values(run, reuse);
}

const Pass REUSE_VALUES = {"reuse-values",
                           "takes from a register what was computed or loaded before", ALL_ANALYSES,
                           SAME_GRAPH, reuse_values};
