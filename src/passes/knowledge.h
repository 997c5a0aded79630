/* knowledge.h - what the registers, the flags and the private stack slots hold at one place, and
 * how an instruction changes that. Any other memory may be volatile or shared, so each load from
 * it gives a new unknown. */
#pragma once

#include "code/private_frame.h"
#include "passes/facts.h"

enum { MAX_KNOWN_SLOTS = 12, FLAG_VIEWS = 2 };

/* Those of the flags that are `valid` are as the term has them. */
typedef struct {
    TermId term;
    RegisterSet valid;
} FlagView;

static inline bool view_tells(FlagView view, uint8_t condition)
{
    return !(flags_tested_by(condition) & ~view.valid);
}

typedef struct {
    int16_t start, end;
    TermId term;
} KnownSlot;

/* Zeroed, it knows nothing. An unknown gets its term when it is first read. */
typedef struct {
    TermId registers[REGISTER_COUNT];
    uint32_t written_at[REGISTER_COUNT]; /* by Valuer.clock */
    FlagView flags[FLAG_VIEWS];
    Facts facts;
    uint32_t slot_count;
    KnownSlot slots[MAX_KNOWN_SLOTS];
} Knowledge;

/* What all places in a function share. */
typedef struct {
    const Module *module;
    AddressRange constant_data;
    PrivateFrame frame;
    Terms terms;
    uint32_t clock;
} Valuer;

/* What an instruction would do. Terms that do not apply are NO_TERM. */
typedef struct {
    Meaning meaning;
    FrameUse frame;
    TermId left, right, result;
    TermId whole; /* the destination register afterwards */
    FlagView flags[FLAG_VIEWS];
    bool is_pure; /* it writes only registers and flags, and any load of its may go */
} Evaluation;

Evaluation evaluate_instruction(Valuer *valuer, Knowledge *known, const Instruction *instruction);
void knowledge_advance(Valuer *valuer, Knowledge *known, const Instruction *instruction,
                       const Evaluation *evaluation);

void knowledge_note_slot(Knowledge *known, FrameUse use, TermId term);

/* Drops what the instruction may change. */
void knowledge_forget(Valuer *valuer, Knowledge *known, const Instruction *instruction);

/* Keeps what holds on either way. */
void knowledge_meet(Valuer *valuer, Knowledge *known, const Knowledge *other);

Verdict knowledge_decide(const Valuer *valuer, const Knowledge *known, uint8_t condition);
void knowledge_learn(const Valuer *valuer, Knowledge *known, uint8_t condition);

/* Whether those flags are now as the term has them. */
bool flags_are_like(const Knowledge *known, TermId term, RegisterSet flags);

/* Of the `candidates`, the one that has had the term's low `size` bytes longest; or NO_REGISTER. */
Register find_holder(const Valuer *valuer, const Knowledge *known, TermId term, uint8_t size,
                     RegisterSet candidates);
