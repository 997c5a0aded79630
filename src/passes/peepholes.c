/* peepholes.c - small savings in one instruction, or in two that lie close together. */
#include "code/stack.h"
#include "passes/value_walk.h"
#include "x86/renaming.h"

/* How far a branch may lie behind its test. */
enum { MAX_BRANCH_DISTANCE = 8 };

static RegisterSet live_flags(const Visit *visit)
{
    return *visit->live_after & ARITHMETIC_FLAGS;
}

static bool only_compares(const Visit *visit)
{
    const Evaluation *evaluation = &visit->evaluation;
    return evaluation->is_pure && evaluation->flags->valid &&
           evaluation->meaning.to.kind == OPERAND_OTHER;
}

/* Such as a move of a register to itself. */
static bool drop_idle(Visit *visit)
{
    const Shape *shape = visit->instruction->shape;
    if (!visit_is_idle(visit) || shape->access_count || !(shape->reads & shape->writes))
        return false;
    visit_remove(visit);
    return true;
}

/* The flags are already as far as they matter what it would make them. */
static bool drop_comparison(Visit *visit)
{
    FlagView made = visit->evaluation.flags[0];
    if (!only_compares(visit) || !live_flags(visit) || (live_flags(visit) & ~made.valid) ||
        !flags_are_like(visit->known, made.term, live_flags(visit)))
        return false;
    visit_remove(visit);
    return true;
}

/* The branch that ends the block, if it alone reads the instruction's flags; else NULL. */
static Instruction *sole_reader(const Visit *visit)
{
    Instruction *last = block_last(visit->block);
    ptrdiff_t distance = last - visit->instruction;
    if (last->shape->flow != FLOW_BRANCH || last->reference != REFERENCE_NONE ||
        distance > MAX_BRANCH_DISTANCE || (visit->live_after[distance] & ARITHMETIC_FLAGS))
        return NULL;
    for (const Instruction *between = visit->instruction + 1; between < last; between++)
        if (((between->shape->reads | between->shape->writes) & ARITHMETIC_FLAGS) ||
            shape_does_anything(between->shape))
            return NULL;
    return last;
}

static Verdict verdict_given(const Visit *visit, TermId flags, uint8_t condition, uint8_t asked)
{
    const Terms *terms = &visit->valuer->terms;
    Facts facts = {0};
    facts_learn(&facts, terms, flags, condition);
    return facts_decide(&facts, terms, visit->evaluation.flags->term, asked);
}

/* A branch on a truth value can use the flags that this was made from, while they last. */
static bool branch_on_source(Visit *visit)
{
    const Terms *terms = &visit->valuer->terms;
    FlagView made = visit->evaluation.flags[0];
    Term truth = term_at(terms, term_at(terms, made.term).left);
    Instruction *branch =
        only_compares(visit) && truth.kind == TERM_TRUTH ? sole_reader(visit) : NULL;
    if (!branch || !view_tells(made, branch->shape->condition) ||
        !flags_are_like(visit->known, truth.left, flags_tested_by(truth.detail)))
        return false;
    Verdict if_true = verdict_given(visit, truth.left, truth.detail, branch->shape->condition);
    Verdict if_false = verdict_given(visit, truth.left, truth.detail ^ 1, branch->shape->condition);
    if (if_true == VERDICT_OPEN || if_false == VERDICT_OPEN || if_true == if_false)
        return false;
    replace_instruction(visit->run->function, branch,
                        encode_branch(truth.detail ^ (if_true == VERDICT_FALSE), true, 0));
    visit_remove(visit);
    return true;
}

static bool adjusts_stack(const Instruction *instruction, int32_t *growth)
{
    const Shape *shape = instruction->shape;
    return shape->operands[0].reg == RSP && (shape->writes & REGISTER_BIT(RSP)) &&
           !shape->access_count && stack_growth(instruction, growth);
}

/* The second does the work of both, and is dropped in its turn if that is none. */
static bool join_stack_adjustments(Visit *visit)
{
    Instruction *first = visit->instruction, *second = first + 1;
    int32_t growth, more;
    if (first == block_last(visit->block) || !adjusts_stack(first, &growth) ||
        !adjusts_stack(second, &more) || __builtin_add_overflow(growth, more, &growth) ||
        growth == INT32_MIN ||
        ((first->shape->writes | second->shape->writes) & visit->live_after[1] & ARITHMETIC_FLAGS))
        return false;
    second->frame = first->frame;
    second->origin = first->origin;
    replace_instruction(visit->run->function, second,
                        encode_memory(MEMORY_LOAD_ADDRESS, RSP, memory_at(RSP, -growth)));
    visit_remove(visit);
    return true;
}

static bool is_oversized(uint8_t size, int64_t value)
{
    return size == sizeof(int32_t) && value == (int8_t)value;
}

static Encoding shorter_form(const Visit *visit)
{
    const Instruction *instruction = visit->instruction;
    const Shape *shape = instruction->shape;
    const Meaning *meaning = &visit->evaluation.meaning;
    bool takes_number = meaning->right.kind == OPERAND_IMMEDIATE;
    if (meaning->deed == DOES_MOVE && takes_number &&
        operand_is_register(meaning->to, CLEARING_WRITE_BYTES))
        return meaning->immediate || live_flags(visit)
                   ? encode_constant(meaning->to.reg,
                                     (uint64_t)meaning->immediate & size_mask(meaning->size))
                   : encode_clear(meaning->to.reg);
    if (shape->operation == OP_COMPARE && takes_number && meaning->immediate == 0 &&
        meaning->left.kind == OPERAND_REGISTER && !(live_flags(visit) & AUXILIARY_FLAG))
        return encode_test_self(meaning->left.reg, meaning->size);
    if ((meaning->deed >= DOES_ADD && is_oversized(shape->immediate_size, meaning->immediate)) ||
        (meaning->deed >= DOES_COMPUTE && shape->base < REGISTER_COUNT &&
         is_oversized(shape->displacement_size, shape_displacement(shape, instruction->bytes))))
        return encode_shortest(shape, instruction->bytes);
    return (Encoding){0};
}

static void improve(Visit *visit)
{
    if (drop_idle(visit) || drop_comparison(visit) || branch_on_source(visit) ||
        join_stack_adjustments(visit))
        return;
    Encoding shorter = shorter_form(visit);
    if (shorter.length < visit->instruction->shape->length)
        visit_replace(visit, shorter);
}

static void peepholes(PassRun *run)
{
    rewrite_by_values(run, improve);
}

const Pass PEEPHOLES = {"peepholes", "drops needless tests and moves, and shortens instructions",
                        ALL_ANALYSES, SAME_GRAPH, peepholes};
