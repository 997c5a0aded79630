#include "code/edit_rules.h"

#include <inttypes.h>

#include "base/prefixes.h"
#include "code/stack.h"
#include "x86/accesses.h"
#include "x86/assembly.h"
#include "x86/dataflow.h"
#include "x86/extended_state.h"
#include "x86/meaning.h"

static void note_saved_slot(EditRules *rules, int32_t slot)
{
    VEC_EACH (known, &rules->saved_slots)
        if (*known == slot)
            return;
    vec_push(rules->function->arena, &rules->saved_slots, slot);
}

EditRules edit_rules_for(const Liveness *liveness)
{
    EditRules rules = {liveness->function, liveness->always, {0}};
    VEC_EACH (row, &rules.function->rows)
        for (uint32_t i = 0; i < DWARF_REGISTER_COUNT; i++)
            if (row->kinds[i] == RULE_OFFSET)
                note_saved_slot(&rules, row->values[i]);
    return rules;
}

/* A short jump within inserted code has its distance already. */
uint32_t first_fixed_position(const Block *block)
{
    uint32_t first = block->instruction_count;
    for (uint32_t i = 0; i < block->instruction_count && first > i; i++) {
        uint8_t reference = block->instructions[i].reference;
        if (reference == REFERENCE_SETTLED || reference == REFERENCE_TABLE ||
            reference == REFERENCE_TABLE_SHIFT)
            first = i;
    }
    return first;
}

static const char *first_name(RegisterSet set)
{
    return set & GENERAL_REGISTERS ? RENAMED_NAMES[__builtin_ctz(set)] : "a flag";
}

/* What makes it more than a computation, or NULL. */
static const char *special_kind(const Function *function, const Instruction *instruction)
{
    const Shape *shape = instruction->shape;
    if (shape->flow == FLOW_SYSTEM || shape->flow == FLOW_TRAP)
        return "is a system call or a trap";
    if (shape->flow != FLOW_NEXT)
        return "transfers control";
    if (shape->operation == OP_SITE)
        return "is a mark's site";
    if (shape->operation == OP_END_BRANCH)
        return "is an endbr64";
    if (instruction->reference > REFERENCE_ORIGINAL)
        return "is hone's own, and the linker completes it";
    if (shape->operation == OP_NOP && instruction_is_copied(function, instruction))
        return "is a probe";
    return shape_does_anything(shape) ? "is privileged, or does more than hone can follow" : NULL;
}

/* ---- What the unwinder depends on ---- */

static RegisterSet saved_in_memory(const FrameRow *row)
{
    RegisterSet saved = 0;
    for (Register reg = 0; reg < REGISTER_COUNT; reg++) {
        uint8_t rule = row->kinds[DWARF_NUMBERS[reg]];
        saved |= rule == RULE_OFFSET || rule == RULE_EXPRESSION ? REGISTER_BIT(reg) : 0;
    }
    return saved;
}

static bool has_expression(const FrameRow *row)
{
    bool found = row->cfa_expression;
    for (uint32_t i = 0; i < DWARF_REGISTER_COUNT; i++)
        found |= row->kinds[i] > RULE_REGISTER;
    return found;
}

/* Where rules are expressions, the slots are not known, and may be wherever those can point. */
static bool may_touch_saved_slot(const EditRules *rules, const Instruction *instruction,
                                 const Access *access)
{
    const FrameRow *row = &rules->function->rows.items[instruction->frame.row];
    uint8_t base = access->memory.base;
    if (base >= REGISTER_COUNT || access->memory.segment)
        return false;
    if (has_expression(row))
        return (REGISTER_BIT(base) & rules->unwinder_reads) &&
               (access->writes || (instruction->shape->writes & CALLEE_SAVED));
    if (DWARF_NUMBERS[base] != row->cfa_register || access->memory.index != NO_REGISTER)
        return false;
    int64_t start = (int64_t)access->memory.displacement - row->cfa_offset -
                    (base == RSP ? instruction->frame.stack_shift : 0);
    VEC_EACH (slot, &rules->saved_slots)
        if (start < *slot + WORD_BYTES && *slot < start + access->size)
            return true;
    return false;
}

static bool leaves_frame_alone(const EditRules *rules, const Instruction *instruction, Error *err)
{
    const Function *function = rules->function;
    const Shape *shape = instruction->shape;
    if (shape->writes & REGISTER_BIT(RSP))
        return error_set(err, "changes rsp");
    if (!function->has_unwind)
        return true;
    if (shape->writes & rules->unwinder_reads)
        return error_set(err, "changes %s, which the unwind rules read",
                         first_name(shape->writes & rules->unwinder_reads));
    Accesses accesses = instruction_accesses(shape, instruction->bytes);
    for (uint32_t i = 0; i < accesses.count; i++)
        if (may_touch_saved_slot(rules, instruction, &accesses.items[i]))
            return error_set(err, "uses a slot where the unwind rules find a saved register or "
                                  "the return address");
    RegisterSet unsaved = shape->writes & CALLEE_SAVED &
                          ~saved_in_memory(&function->rows.items[instruction->frame.row]);
    return !unsaved || error_set(err, "changes %s, which is callee-saved and not saved there",
                                 first_name(unsaved));
}

/* ---- Addresses ---- */

/* Patches and direct pointers rely on knowing which addresses in the code are in use. */
static bool names_fair_address(const Program *program, uint64_t address, Error *err)
{
    AddressRange image = program->module->image;
    if (address < image.start || address > image.end)
        return error_set(err, "names %#" PRIx64 ", which is outside the module and out of reach",
                         address);
    return !program_region_at(program, address) ||
           (program_marks(program, address) & (MARK_TAKEN | MARK_READ)) ||
           error_set(err, "names %#" PRIx64 ", in code whose address the module does not use",
                     address);
}

static bool is_absolute(const Shape *shape)
{
    return shape->access_count && shape->has_memory_operand && shape->base == NO_REGISTER &&
           shape->index == NO_REGISTER && !shape->segment;
}

static bool stores_below_red_zone(const Instruction *instruction)
{
    Accesses accesses = instruction_accesses(instruction->shape, instruction->bytes);
    for (const Access *access = accesses.items; access < accesses.items + accesses.count; access++)
        if (access->writes && access->memory.base == RSP && access->memory.index == NO_REGISTER &&
            access->memory.displacement < -RED_ZONE_BYTES)
            return true;
    return false;
}

static bool has_fair_addresses(const Program *program, const Instruction *added,
                               const Instruction *old, Error *err)
{
    if (added->reference == REFERENCE_ORIGINAL &&
        !(old && old->reference == REFERENCE_ORIGINAL && old->target == added->target) &&
        !names_fair_address(program, added->target, err))
        return false;
    if (program->module->position_independent && is_absolute(added->shape) &&
        !(old && is_absolute(old->shape)))
        return error_set(err, "has an absolute address in a position-independent module; "
                              "use HONE_RIP");
    if (added->shape->uses_gs && !(old && old->shape->uses_gs))
        return error_set(err, "uses gs, which hone keeps for its counters");
    return !stores_below_red_zone(added) ||
           error_set(err, "stores below the red zone, where a signal's frame may go");
}

/* ---- The rules ---- */

static bool is_ordinary(const EditRules *rules, const Instruction *instruction, Error *err)
{
    const char *kind = special_kind(rules->function, instruction);
    return kind ? error_set(err, "%s", kind) : leaves_frame_alone(rules, instruction, err);
}

static bool blame(Error *err, const char *whom)
{
    Error cause = *err;
    return error_set(err, "%s %s", whom, cause.message);
}

bool may_insert_before(const EditRules *rules, const Instruction *instruction, Error *err)
{
    return instruction->shape->operation != OP_END_BRANCH ||
           !instruction_is_copied(rules->function, instruction) ||
           error_set(err, "it is an endbr64, which has to come first");
}

bool may_remove(const EditRules *rules, const Instruction *old, Error *err)
{
    return is_ordinary(rules, old, err) || blame(err, "it");
}

static bool keeps_other_values(const Instruction *added, const Instruction *old, RegisterSet live,
                               Error *err)
{
    RegisterSet spoilt = added->shape->writes & live & ~(old ? old->shape->writes : 0);
    if (spoilt)
        return error_set(err, "writes %s, which is live there", first_name(spoilt));
    const char *other = find_other_write(added->shape, added->bytes, old ? old->shape : NULL,
                                         old ? old->bytes : NULL);
    return !other || error_set(err, "writes %s, which hone takes to be live everywhere", other);
}

/* It is easy to lose a `lock` by asking only for the opcode's name. */
static bool keeps_modifiers(const Instruction *added, const Instruction *old, Error *err)
{
    char mnemonic[MAX_MNEMONIC_TEXT];
    if (!old || !has_other_modifier(old->shape, old->bytes, added->shape, added->bytes))
        return true;
    write_mnemonic(old->shape, old->bytes, mnemonic);
    bool loses_lock = added->shape->writes_memory && starts_with(mnemonic, "lock ");
    return (added->shape->opcode != old->shape->opcode && !loses_lock) ||
           error_set(err, "lacks a part of '%s'; see hone_instruction_mnemonic", mnemonic);
}

bool may_add(const EditRules *rules, const Instruction *added, const Instruction *old,
             RegisterSet live, Error *err)
{
    return (is_ordinary(rules, added, err) &&
            has_fair_addresses(rules->function->program, added, old, err) &&
            keeps_other_values(added, old, live, err) && keeps_modifiers(added, old, err)) ||
           blame(err, "the new instruction");
}
