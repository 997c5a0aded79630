#include "passes/knowledge.h"

static void forget_slots(Knowledge *known, FrameUse use)
{
    uint32_t kept = 0;
    for (uint32_t i = 0; i < known->slot_count; i++)
        if (known->slots[i].end <= use.start || use.end <= known->slots[i].start)
            known->slots[kept++] = known->slots[i];
    known->slot_count = kept;
}

void knowledge_note_slot(Knowledge *known, FrameUse use, TermId term)
{
    if (known->slot_count == MAX_KNOWN_SLOTS)
        memmove(known->slots, known->slots + 1, --known->slot_count * sizeof *known->slots);
    known->slots[known->slot_count++] = (KnownSlot){(int16_t)use.start, (int16_t)use.end, term};
}

static void forget_written(Valuer *valuer, Knowledge *known, const Shape *shape, FrameUse use)
{
    if (shape_does_anything(shape)) {
        *known = (Knowledge){0};
        return;
    }
    for (RegisterSet rest = shape->writes & GENERAL_REGISTERS; rest; rest &= rest - 1) {
        known->registers[__builtin_ctz(rest)] = NO_TERM;
        known->written_at[__builtin_ctz(rest)] = ++valuer->clock;
    }
    if (shape->writes & ARITHMETIC_FLAGS)
        memset(known->flags, 0, sizeof known->flags);
    if (use.writes)
        forget_slots(known, use);
}

void knowledge_forget(Valuer *valuer, Knowledge *known, const Instruction *instruction)
{
    forget_written(valuer, known, instruction->shape, frame_use(&valuer->frame, instruction));
}

void knowledge_advance(Valuer *valuer, Knowledge *known, const Instruction *instruction,
                       const Evaluation *evaluation)
{
    const Shape *shape = instruction->shape;
    forget_written(valuer, known, shape, evaluation->frame);
    if (evaluation->whole)
        known->registers[shape->operands[0].reg] = evaluation->whole;
    if (evaluation->meaning.to.kind == OPERAND_MEMORY && evaluation->frame.is_slot)
        knowledge_note_slot(known, evaluation->frame, evaluation->result);
    if (shape->writes & ARITHMETIC_FLAGS)
        memcpy(known->flags, evaluation->flags, sizeof known->flags);
}

/* Places that are equal on both ways stay equal, whatever they hold. */
typedef struct {
    Terms *terms;
    uint32_t count;
    struct {
        TermId one, other, merged;
    } items[REGISTER_COUNT + MAX_KNOWN_SLOTS];
} Merges;

static TermId merge(Merges *merges, TermId one, TermId other)
{
    if (one == other || !one || !other)
        return one == other ? one : NO_TERM;
    for (uint32_t i = 0; i < merges->count; i++)
        if (merges->items[i].one == one && merges->items[i].other == other)
            return merges->items[i].merged;
    Terms *terms = merges->terms;
    Extent hull = extent_hull(term_at(terms, one).extent, term_at(terms, other).extent);
    merges->items[merges->count].one = one;
    merges->items[merges->count].other = other;
    return merges->items[merges->count++].merged = term_unknown(terms, hull);
}

static void meet_slots(Merges *merges, Knowledge *known, const Knowledge *other)
{
    uint32_t kept = 0;
    for (uint32_t i = 0; i < known->slot_count; i++) {
        KnownSlot slot = known->slots[i];
        const KnownSlot *twin = other->slots, *end = twin + other->slot_count;
        while (twin < end && (twin->start != slot.start || twin->end != slot.end))
            twin++;
        if (twin < end)
            known->slots[kept++] =
                (KnownSlot){slot.start, slot.end, merge(merges, slot.term, twin->term)};
    }
    known->slot_count = kept;
}

void knowledge_meet(Valuer *valuer, Knowledge *known, const Knowledge *other)
{
    Merges merges = {.terms = &valuer->terms};
    for (Register reg = 0; reg < REGISTER_COUNT; reg++) {
        known->registers[reg] = merge(&merges, known->registers[reg], other->registers[reg]);
        known->written_at[reg] = MAX(known->written_at[reg], other->written_at[reg]);
    }
    for (uint32_t i = 0; i < FLAG_VIEWS; i++)
        known->flags[i].valid &=
            known->flags[i].term == other->flags[i].term ? other->flags[i].valid : 0;
    meet_slots(&merges, known, other);
    facts_meet(&known->facts, &other->facts);
}

Verdict knowledge_decide(const Valuer *valuer, const Knowledge *known, uint8_t condition)
{
    Verdict verdict = VERDICT_OPEN;
    for (uint32_t i = 0; i < FLAG_VIEWS && verdict == VERDICT_OPEN; i++)
        if (view_tells(known->flags[i], condition))
            verdict = facts_decide(&known->facts, &valuer->terms, known->flags[i].term, condition);
    return verdict;
}

void knowledge_learn(const Valuer *valuer, Knowledge *known, uint8_t condition)
{
    for (uint32_t i = 0; i < FLAG_VIEWS; i++)
        if (view_tells(known->flags[i], condition))
            facts_learn(&known->facts, &valuer->terms, known->flags[i].term, condition);
}

bool flags_are_like(const Knowledge *known, TermId term, RegisterSet flags)
{
    for (uint32_t i = 0; i < FLAG_VIEWS; i++)
        if (known->flags[i].term == term && !(flags & ~known->flags[i].valid))
            return true;
    return false;
}

Register find_holder(const Valuer *valuer, const Knowledge *known, TermId term, uint8_t size,
                     RegisterSet candidates)
{
    TermId source = term_source(&valuer->terms, term, size);
    Register best = NO_REGISTER;
    for (RegisterSet rest = term ? candidates & GENERAL_REGISTERS : 0; rest; rest &= rest - 1) {
        Register reg = (Register)__builtin_ctz(rest);
        if (term_source(&valuer->terms, known->registers[reg], size) == source &&
            (best == NO_REGISTER || known->written_at[reg] < known->written_at[best]))
            best = reg;
    }
    return best;
}
