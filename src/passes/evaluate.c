/* evaluate.c - the terms that an instruction reads and makes. */
#include "passes/knowledge.h"

typedef struct {
    Valuer *valuer;
    Terms *terms;
    Knowledge *known;
    const Instruction *instruction;
    Evaluation out;
} Evaluator;

static TermId unknown_of_size(Terms *terms, uint8_t size)
{
    return term_unknown(terms, (Extent){0, size_mask(size)});
}

static TermId read_register(Evaluator *evaluator, Register reg, uint8_t size)
{
    TermId *term = &evaluator->known->registers[reg];
    *term = *term ? *term : unknown_of_size(evaluator->terms, WORD_BYTES);
    return term_low(evaluator->terms, *term, size);
}

/* The low `size` bytes of the memory operand's address. */
static TermId read_address(Evaluator *evaluator, uint8_t size)
{
    const Instruction *instruction = evaluator->instruction;
    const Shape *shape = instruction->shape;
    Terms *terms = evaluator->terms;
    if (shape->base == RIP) {
        bool is_inside = range_contains(evaluator->valuer->module->image, instruction->target);
        return term_low(terms, term_address(terms, instruction->target, is_inside), size);
    }
    TermId sum = shape->base == NO_REGISTER ? term_number(terms, 0)
                                            : read_register(evaluator, shape->base, size);
    if (shape->index != NO_REGISTER) {
        TermId index = read_register(evaluator, shape->index, size);
        TermId count = term_number(terms, (uint64_t)__builtin_ctz(MAX(shape->scale, 1)));
        sum = term_arithmetic(terms, DOES_ADD, size, sum,
                              term_arithmetic(terms, DOES_SHIFT_LEFT, size, index, count));
    }
    uint64_t displacement = (uint64_t)shape_displacement(shape, instruction->bytes);
    return term_arithmetic(terms, DOES_ADD, size, sum, term_number(terms, displacement));
}

/* Where a memory operand may point, as an address in the file. */
typedef struct {
    Extent extent;
    uint32_t biases; /* how often the load bias is in it */
    bool is_vast;
} Whereabouts;

static void add_part(Evaluator *evaluator, Whereabouts *sum, Register reg, uint8_t scale)
{
    if (reg >= REGISTER_COUNT || sum->is_vast)
        return;
    TermId id = evaluator->known->registers[reg];
    Term term = term_at(evaluator->terms, id);
    bool is_address = term.kind == TERM_ADDRESS;
    Extent part =
        facts_extent(&evaluator->known->facts, evaluator->terms, is_address ? term.left : id);
    sum->biases += is_address ? scale : 0;
    sum->is_vast = part.high > UINT32_MAX;
    sum->extent.low += part.low * scale;
    sum->extent.high += part.high * scale;
}

/* NO_TERM unless all that it can read is constant data. */
static TermId read_constant(Evaluator *evaluator, uint8_t size)
{
    const Instruction *instruction = evaluator->instruction;
    const Shape *shape = instruction->shape;
    const Module *module = evaluator->valuer->module;
    AddressRange data = evaluator->valuer->constant_data;
    uint64_t start = shape->base == RIP ? instruction->target
                                        : (uint64_t)shape_displacement(shape, instruction->bytes);
    Whereabouts where = {{start, start},
                         shape->base == RIP,
                         shape->segment || shape->narrow_address || data.start == data.end};
    add_part(evaluator, &where, shape->base, 1);
    add_part(evaluator, &where, shape->index, MAX(shape->scale, 1));
    if (where.is_vast || (module->position_independent && where.biases != 1) ||
        !range_contains(data, where.extent.low) || !range_contains(data, where.extent.high) ||
        data.end - where.extent.high < size)
        return NO_TERM;
    if (!extent_is_single(where.extent))
        return term_loaded(evaluator->terms, read_address(evaluator, WORD_BYTES), size);
    uint64_t number = 0;
    memcpy(&number, module_bytes_at(module, where.extent.low).data, size);
    return term_number(evaluator->terms, number);
}

static TermId read_slot(Evaluator *evaluator, uint8_t size)
{
    Knowledge *known = evaluator->known;
    FrameUse use = evaluator->out.frame;
    for (uint32_t i = 0; i < known->slot_count; i++)
        if (known->slots[i].start == use.start && known->slots[i].end >= use.end)
            return term_low(evaluator->terms, known->slots[i].term, size);
    TermId term = unknown_of_size(evaluator->terms, size);
    knowledge_note_slot(known, use, term);
    return term;
}

static TermId read_memory(Evaluator *evaluator, uint8_t size)
{
    TermId term =
        evaluator->out.frame.is_slot ? read_slot(evaluator, size) : read_constant(evaluator, size);
    evaluator->out.is_pure = term && !evaluator->instruction->shape->writes_memory;
    return term ? term : unknown_of_size(evaluator->terms, size);
}

static TermId read_operand(Evaluator *evaluator, Operand operand)
{
    const Meaning *meaning = &evaluator->out.meaning;
    switch (operand.kind) {
    case OPERAND_REGISTER:
        return read_register(evaluator, operand.reg, operand.size);
    case OPERAND_MEMORY:
        return read_memory(evaluator, operand.size);
    case OPERAND_IMMEDIATE:
        return term_number(evaluator->terms,
                           (uint64_t)meaning->immediate & size_mask(meaning->size));
    default:
        return NO_TERM;
    }
}

/* Flags that nothing is known of get a term too, so that a second test of them is known. */
static TermId read_flags(Evaluator *evaluator, uint8_t condition)
{
    FlagView *views = evaluator->known->flags;
    for (uint32_t i = 0; i < FLAG_VIEWS; i++)
        if (view_tells(views[i], condition))
            return views[i].term;
    views[FLAG_VIEWS - 1] = (FlagView){unknown_of_size(evaluator->terms, 1), ARITHMETIC_FLAGS};
    return views[FLAG_VIEWS - 1].term;
}

static TermId result_by_condition(Evaluator *evaluator)
{
    const Evaluation *out = &evaluator->out;
    Terms *terms = evaluator->terms;
    uint8_t condition = evaluator->instruction->shape->condition;
    TermId flags = read_flags(evaluator, condition);
    Verdict verdict = knowledge_decide(evaluator->valuer, evaluator->known, condition);
    if (out->meaning.deed == DOES_SET_IF)
        return verdict == VERDICT_OPEN ? term_truth(terms, flags, condition)
                                       : term_number(terms, verdict == VERDICT_TRUE);
    if (verdict != VERDICT_OPEN || out->left == out->right)
        return verdict == VERDICT_TRUE ? out->right : out->left;
    return term_unknown(
        terms, extent_hull(term_at(terms, out->left).extent, term_at(terms, out->right).extent));
}

static TermId result_of(Evaluator *evaluator)
{
    const Evaluation *out = &evaluator->out;
    Terms *terms = evaluator->terms;
    uint8_t size = out->meaning.size;
    TermId right = out->right;
    switch (out->meaning.deed) {
    case DOES_MOVE:
        return right;
    case DOES_SIGN_EXTEND:
        return term_low(terms, term_extended(terms, right, out->meaning.right.size), size);
    case DOES_ADDRESS:
        return read_address(evaluator, size);
    case DOES_SET_IF:
    case DOES_MOVE_IF:
        return result_by_condition(evaluator);
    default:
        if (out->meaning.deed >= DOES_SHIFT_LEFT)
            right = term_arithmetic(terms, DOES_AND, size, right,
                                    term_number(terms, shift_count_mask(size)));
        return term_arithmetic(terms, out->meaning.deed, size, out->left, right);
    }
}

static void add_flags(Evaluator *evaluator)
{
    Evaluation *out = &evaluator->out;
    const Meaning *meaning = &out->meaning;
    Terms *terms = evaluator->terms;
    FlagView *view = out->flags;
    if (meaning->like_comparison)
        *view++ = (FlagView){term_comparison(terms, meaning->size, out->left, out->right),
                             meaning->like_comparison};
    if (meaning->like_test)
        *view =
            (FlagView){term_comparison(terms, meaning->size, out->result, term_number(terms, 0)),
                       meaning->like_test};
}

static void follow_meaning(Evaluator *evaluator)
{
    Evaluation *out = &evaluator->out;
    Operand to = out->meaning.to;
    out->left = read_operand(evaluator, out->meaning.left);
    out->right = read_operand(evaluator, out->meaning.right);
    if (to.kind != OPERAND_OTHER || out->meaning.like_test)
        out->result = result_of(evaluator);
    add_flags(evaluator);
    if (operand_is_register(to, CLEARING_WRITE_BYTES))
        out->whole = out->result;
    else if (to.kind == OPERAND_REGISTER)
        out->whole = term_patched(evaluator->terms, read_register(evaluator, to.reg, WORD_BYTES),
                                  out->result, to.size);
}

Evaluation evaluate_instruction(Valuer *valuer, Knowledge *known, const Instruction *instruction)
{
    const Shape *shape = instruction->shape;
    Evaluator evaluator = {valuer, &valuer->terms, known, instruction, .out.left = NO_TERM};
    Evaluation *out = &evaluator.out;
    out->frame = frame_use(&valuer->frame, instruction);
    if (instruction->reference > REFERENCE_ORIGINAL) /* Its bytes are not what will run. */
        return *out;
    out->meaning = meaning_of(shape, instruction->bytes);
    out->is_pure = out->meaning.deed >= DOES_COMPUTE && !shape->access_count;
    Operand to = shape->operands[0];
    if (out->meaning.deed > DOES_COMPUTE)
        follow_meaning(&evaluator);
    else if (shape->flow == FLOW_BRANCH)
        read_flags(&evaluator, shape->condition);
    else if (to.kind == OPERAND_REGISTER && to.size == CLEARING_WRITE_BYTES &&
             (shape->kills & REGISTER_BIT(to.reg)) && out->meaning.deed != DOES_ANYTHING)
        out->whole = unknown_of_size(&valuer->terms, to.size);
    return *out;
}
