#include "api/editor.h"

#include <inttypes.h>

#include "api/refusal.h"
#include "x86/disassemble.h"

typedef struct {
    InstructionVec before;
    const Instruction *instead;
    bool is_removed; /* also if it is replaced */
} Edit;

struct BlockEdits {
    RegisterSet *live; /* before each instruction, and at the end */
    Edit *edits;       /* by position; NULL until there is one */
    uint32_t first_fixed;
};

/* The API has no empty blocks, so one that passes have emptied holds this while it is on view. */
static const uint8_t FILLER[] = {0x90};

static void fill_empty_blocks(Function *function)
{
    VEC_EACH (block, &function->blocks) {
        if (block->instruction_count || (block->end != END_FALL && block > function->blocks.items))
            continue;
        Instruction filler = {.bytes = FILLER,
                              .shape = decode(function->decoder, FILLER, sizeof FILLER),
                              .frame = block->frame};
        block->instructions = arena_copy(function->arena, &filler, 1, sizeof filler);
        block->instruction_count = 1;
    }
}

void editor_show(Editor *editor)
{
    Function *function = editor->run->function;
    fill_empty_blocks(function);
    editor->blocks = arena_array(function->arena, BlockEdits *, function->blocks.count);
    editor->rules = (EditRules){0};
    view_renew(&editor->view);
}

void editor_open(Editor *editor, Inspection *inspection, PassRun *run)
{
    editor->run = run;
    view_open(&editor->view, inspection, run->function, NULL);
    editor->view.editor = editor;
    editor_show(editor);
}

void editor_close(Editor *editor)
{
    view_close(&editor->view);
}

/* A debugger finds a variable in a register, or through rsp in the frame. */
static void note_doubt(Function *function, const Instruction *instruction)
{
    function->unsure |= instruction->shape->writes_memory
                            ? GENERAL_REGISTERS
                            : instruction->shape->writes & GENERAL_REGISTERS;
}

static void apply_to_block(Function *function, Block *block, const Edit *edits)
{
    InstructionVec result = {0};
    for (uint32_t i = 0; i < block->instruction_count; i++) {
        const Instruction *old = &block->instructions[i];
        VEC_EACH (added, &edits[i].before) {
            note_doubt(function, added);
            vec_push(function->arena, &result, *added);
        }
        if (edits[i].is_removed)
            note_doubt(function, old);
        else if (old->bytes != FILLER)
            vec_push(function->arena, &result, *old);
        if (edits[i].instead) {
            note_doubt(function, edits[i].instead);
            vec_push(function->arena, &result, *edits[i].instead);
        }
    }
    if (result.count)
        block->instructions = result.items;
    block->instruction_count = result.count;
}

void editor_apply(Editor *editor)
{
    Function *function = editor->run->function;
    for (BlockId id = 0; id < function->blocks.count; id++) {
        Block *block = function_block(function, id);
        if (editor->blocks[id] && editor->blocks[id]->edits) {
            apply_to_block(function, block, editor->blocks[id]->edits);
            editor->run->valid &= SAME_GRAPH;
        } else if (block->instruction_count && block->instructions->bytes == FILLER) {
            block->instruction_count = 0;
        }
    }
}

Editor *view_editor(const View *view, const char *function)
{
    if (!view->editor)
        host_misuse(function, "it works only on the function that a pass from hone_add_pass gets");
    return view->editor;
}

static BlockEdits *edits_of(Subject subject, const char *function)
{
    Editor *editor = view_editor(subject.view, function);
    BlockEdits **known = &editor->blocks[subject_block_id(subject)];
    if (*known)
        return *known;
    const Liveness *liveness = &editor->run->liveness;
    pass_provide(editor->run, LIVENESS);
    if (!editor->rules.function)
        editor->rules = edit_rules_for(liveness);
    const Block *block = subject_block(subject);
    Arena *arena = subject.view->function->arena;
    RegisterSet *live = arena_reserve(arena, block->instruction_count + 1, sizeof *live);
    live[block->instruction_count] = live_at_end(liveness, block) | liveness->always;
    for (uint32_t i = block->instruction_count; i-- > 0;)
        live[i] = live_before(liveness, &block->instructions[i], live[i + 1]);
    BlockEdits edits = {live, NULL, first_fixed_position(block)};
    return *known = arena_copy(arena, &edits, 1, sizeof edits);
}

bool hone_is_live_after(const hone_instruction *instruction, hone_register reg)
{
    Subject subject = INSTRUCTION(instruction);
    RegisterSet live = edits_of(subject, __func__)->live[subject_position(subject) + 1];
    if ((uint32_t)reg >= HONE_NO_REGISTER)
        host_misuse(__func__, "%d is no register", (int)reg);
    return reg > HONE_FLAGS || (live & (reg == HONE_FLAGS ? ARITHMETIC_FLAGS : REGISTER_BIT(reg)));
}

/* ---- Edits ---- */

typedef struct {
    Subject subject;
    const Instruction *old;
    uint32_t position;
    BlockEdits *block;
    const EditRules *rules;
    Error err;
} Attempt;

static void begin_attempt(Attempt *attempt, const hone_instruction *handle, const char *function)
{
    attempt->subject = open_instruction(handle, HANDLE_INSTRUCTION, function);
    attempt->old = subject_instruction(attempt->subject);
    attempt->position = subject_position(attempt->subject);
    attempt->block = edits_of(attempt->subject, function);
    attempt->rules = &attempt->subject.view->editor->rules;
}

static bool refuse_attempt(const Attempt *attempt, const char *deed)
{
    const Instruction *old = attempt->old;
    char text[MAX_INSTRUCTION_TEXT];
    disassemble((Bytes){old->bytes, old->shape->length}, subject_base_address(attempt->subject),
                text);
    return refuse("cannot %s '%s' %s %#" PRIx64 ": %s", deed, text, old->origin ? "at" : "near",
                  old->origin ? old->origin : subject_block(attempt->subject)->address,
                  attempt->err.message);
}

static Edit *accept_attempt(const Attempt *attempt)
{
    View *view = attempt->subject.view;
    const Block *block = subject_block(attempt->subject);
    if (!attempt->block->edits)
        attempt->block->edits = arena_array(view->function->arena, Edit, block->instruction_count);
    pass_changed(view->editor->run, block->count);
    return &attempt->block->edits[attempt->position];
}

static const Shape *decode_encoding(Attempt *attempt, const hone_encoding *encoding)
{
    const Shape *shape =
        encoding->size && encoding->size <= sizeof encoding->bytes
            ? decode(attempt->subject.view->function->decoder, encoding->bytes, encoding->size)
            : NULL;
    if (shape && shape->length == encoding->size)
        return shape;
    error_set(&attempt->err, "%s",
              encoding->size ? "the bytes are not exactly one instruction"
                             : "the encoding is empty, as when hone_encode has failed");
    return NULL;
}

static bool make_instruction(Attempt *attempt, const hone_encoding *encoding, Instruction *made)
{
    Function *function = attempt->subject.view->function;
    const Shape *shape = decode_encoding(attempt, encoding);
    if (!shape)
        return false;
    *made = (Instruction){.bytes = arena_copy(function->arena, encoding->bytes, shape->length, 1),
                          .shape = shape,
                          .frame = attempt->old->frame};
    if (shape->base == RIP && shape->operation != OP_NOP) {
        made->reference = REFERENCE_ORIGINAL;
        made->target = encoding->address;
    }
    return true;
}

static bool is_outside_fixed_code(Attempt *attempt, uint32_t end)
{
    return end <= attempt->block->first_fixed ||
           error_set(&attempt->err, "hone needs the code %s as it is",
                     subject_block(attempt->subject)->end == END_INDIRECT_JUMP
                         ? "from a table's load to its jump"
                         : "that it has added there");
}

static bool is_removed(const Attempt *attempt)
{
    return attempt->block->edits && attempt->block->edits[attempt->position].is_removed;
}

static bool can_go(Attempt *attempt)
{
    if (is_removed(attempt))
        return error_set(&attempt->err, "it has already been replaced or deleted");
    return (attempt->old->shape->flow != FLOW_NEXT ||
            is_outside_fixed_code(attempt, attempt->position + 1)) &&
           may_remove(attempt->rules, attempt->old, &attempt->err);
}

static bool can_come_before(Attempt *attempt, const Instruction *added)
{
    if (added->shape->operation == OP_NOP)
        return error_set(&attempt->err, "hone leaves no-ops out of its copies");
    /* Several instructions may stand for one that has gone. */
    const Instruction *gone = is_removed(attempt) ? attempt->old : NULL;
    return is_outside_fixed_code(attempt, attempt->position) &&
           may_insert_before(attempt->rules, attempt->old, &attempt->err) &&
           may_add(attempt->rules, added, gone, attempt->block->live[attempt->position],
                   &attempt->err);
}

bool hone_insert_before(const hone_instruction *instruction, hone_encoding encoding)
{
    Attempt attempt;
    Instruction added;
    begin_attempt(&attempt, instruction, __func__);
    if (!make_instruction(&attempt, &encoding, &added) || !can_come_before(&attempt, &added))
        return refuse_attempt(&attempt, "insert before");
    Edit *edit = accept_attempt(&attempt);
    vec_push(attempt.subject.view->function->arena, &edit->before, added);
    return true;
}

bool hone_replace_instruction(const hone_instruction *instruction, hone_encoding encoding)
{
    Attempt attempt;
    Instruction added;
    begin_attempt(&attempt, instruction, __func__);
    if (!can_go(&attempt) || !make_instruction(&attempt, &encoding, &added) ||
        !may_add(attempt.rules, &added, attempt.old, attempt.block->live[attempt.position + 1],
                 &attempt.err))
        return refuse_attempt(&attempt, "replace");
    Edit *edit = accept_attempt(&attempt);
    added.origin = attempt.old->origin;
    edit->is_removed = true;
    if (added.shape->operation != OP_NOP)
        edit->instead = arena_copy(attempt.subject.view->function->arena, &added, 1, sizeof added);
    return true;
}

bool hone_delete_instruction(const hone_instruction *instruction)
{
    Attempt attempt;
    begin_attempt(&attempt, instruction, __func__);
    if (!can_go(&attempt))
        return refuse_attempt(&attempt, "delete");
    accept_attempt(&attempt)->is_removed = true;
    return true;
}
