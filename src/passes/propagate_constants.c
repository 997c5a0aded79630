/* propagate_constants.c - puts numbers in place of what is known to be one. An immediate is longer
 * than a register, so it has to save a load or a computation, or set the register free. */
#include "passes/value_walk.h"
#include "x86/renaming.h"

static bool find_number(const Visit *visit, TermId term, uint64_t *number)
{
    Extent extent = facts_extent(&visit->known->facts, &visit->valuer->terms, term);
    *number = extent.low;
    return extent_is_single(extent);
}

static bool replace_result(Visit *visit)
{
    const Shape *shape = visit->instruction->shape;
    const Meaning *meaning = &visit->evaluation.meaning;
    bool is_copy = meaning->deed == DOES_MOVE && !shape->access_count;
    uint64_t number;
    if (!visit_only_computes(visit) || shape->operation == OP_CLEAR ||
        (is_copy && (meaning->right.kind == OPERAND_IMMEDIATE ||
                     !visit_is_last_use(visit, meaning->right.reg))) ||
        !find_number(visit, visit->evaluation.whole, &number))
        return false;
    bool is_short = number <= UINT32_MAX || (int64_t)number == (int32_t)number;
    return (is_short || shape->access_count) &&
           visit_replace(visit, encode_constant(meaning->to.reg, number));
}

/* Processors decode a 16-bit immediate slowly. */
static bool could_take_immediate(const Visit *visit)
{
    const Evaluation *evaluation = &visit->evaluation;
    const Meaning *meaning = &evaluation->meaning;
    if (meaning->size == sizeof(uint16_t) || meaning->deed == DOES_MULTIPLY)
        return false;
    if (meaning->right.kind == OPERAND_MEMORY)
        return meaning->deed >= DOES_ADD && evaluation->is_pure;
    bool stores = meaning->deed == DOES_MOVE && meaning->to.kind == OPERAND_MEMORY &&
                  !evaluation->frame.is_slot;
    return (stores || meaning->deed >= DOES_ADD) && meaning->right.kind == OPERAND_REGISTER &&
           meaning->right.reg != visit->instruction->shape->operands[0].reg;
}

static void replace_source(Visit *visit)
{
    const Instruction *instruction = visit->instruction;
    const Shape *shape = instruction->shape;
    const Meaning *meaning = &visit->evaluation.meaning;
    uint64_t number;
    if (!could_take_immediate(visit) || !find_number(visit, visit->evaluation.right, &number))
        return;
    int64_t value = meaning->deed >= DOES_SHIFT_LEFT
                        ? (int64_t)(number & shift_count_mask(meaning->size))
                        : sign_extended(number, meaning->size);
    Encoding encoding = encode_with_immediate(shape, instruction->bytes, 1, value);
    if (meaning->right.kind == OPERAND_MEMORY || visit_is_last_use(visit, meaning->right.reg) ||
        (!shape->access_count && encoding.length <= shape->length + 1))
        visit_replace(visit, encoding);
}

static void use_constants(Visit *visit)
{
    if (visit->evaluation.meaning.deed > DOES_COMPUTE && !replace_result(visit))
        replace_source(visit);
}

static void propagate_constants(PassRun *run)
{
    rewrite_by_values(run, use_constants);
}

const Pass PROPAGATE_CONSTANTS = {"propagate-constants",
                                  "puts numbers in place of known values and of read-only data",
                                  ALL_ANALYSES, SAME_GRAPH, propagate_constants};
