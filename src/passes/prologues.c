#include "passes/prologues.h"

#include "code/imports.h"

enum { MAX_LOCAL_BYTES = 1 << 30 };

int32_t whole_depth(const FrameForm *form)
{
    return WORD_BYTES * (1 + form->count) + form->local_bytes;
}

static bool uses_stack(const Instruction *instruction)
{
    const Shape *shape = instruction->shape;
    return (shape->reads | shape->writes) & REGISTER_BIT(RSP);
}

static Register saved_by(const Instruction *instruction, KnownOperation operation)
{
    Operand operand = instruction->shape->operands[0];
    return instruction->shape->operation == operation && operand_is_register(operand, WORD_BYTES) &&
                   (CALLEE_SAVED & REGISTER_BIT(operand.reg))
               ? operand.reg
               : NO_REGISTER;
}

/* What an instruction that does nothing but move rsp adds to the stack; else 0. */
static int32_t room_made_by(const Instruction *instruction)
{
    int32_t bytes;
    uint8_t operation = instruction->shape->operation;
    return operation != OP_PUSH && operation != OP_POP && stack_growth(instruction, &bytes) ? bytes
                                                                                            : 0;
}

static bool makes_live_flags(const Liveness *liveness, const Block *block, uint32_t position)
{
    RegisterSet flags = block->instructions[position].shape->writes & ARITHMETIC_FLAGS;
    return flags && (flags & live_at(liveness, block, position + 1));
}

typedef struct {
    const PassRun *run;
    KnownFrame *frame;
    bool has_form;
    bool names_stack; /* other than by moving rsp */
} Surveyor;

/* clang aligns the stack by pushing whatever rax holds. */
static bool is_filler(const Block *block, uint32_t position)
{
    const Shape *shape = block->instructions[position].shape;
    RegisterSet written = 0;
    for (uint32_t i = 0; i < position; i++)
        written |= block->instructions[i].shape->writes;
    return shape->operation == OP_PUSH && shape->operands[0].reg == RAX &&
           !(written & REGISTER_BIT(RAX));
}

static bool read_prologue(Surveyor *surveyor, BlockId id, FrameCode *code)
{
    const Liveness *liveness = &surveyor->run->liveness;
    const Block *block = function_block(surveyor->frame->function, id);
    FrameForm form = {.is_whole = true};
    for (uint32_t i = code->first; i < block->instruction_count && !form.local_bytes; i++) {
        const Instruction *instruction = &block->instructions[i];
        Register reg = saved_by(instruction, OP_PUSH);
        if (!uses_stack(instruction))
            continue;
        if (reg != NO_REGISTER && !memchr(form.registers, (int)reg, form.count))
            form.registers[form.count++] = (uint8_t)reg;
        else if (room_made_by(instruction) > 0 && !makes_live_flags(liveness, block, i))
            form.local_bytes = room_made_by(instruction);
        else if (id == BLOCK_ENTRY && !surveyor->names_stack && is_filler(block, i))
            form.local_bytes = WORD_BYTES;
        else
            break;
        code->last = i;
    }
    form.pushed = form.count;
    code->keeps_flags = live_at(liveness, block, code->first) & ARITHMETIC_FLAGS;
    FrameForm *known = &surveyor->frame->form;
    if (!surveyor->has_form)
        *known = form;
    surveyor->has_form = true;
    return code->last != NO_INDEX && form.local_bytes <= MAX_LOCAL_BYTES &&
           form.count == known->count && form.local_bytes == known->local_bytes &&
           memcmp(form.registers, known->registers, form.count) == 0;
}

/* What lies between the pops is going to come before them all. */
static bool read_epilogue(const Surveyor *surveyor, const Block *block, FrameCode *code)
{
    const Liveness *liveness = &surveyor->run->liveness;
    const FrameForm *form = &surveyor->frame->form;
    uint32_t left = form->count;
    bool has_locals = form->local_bytes;
    RegisterSet popped = 0;
    for (uint32_t i = code->first; i < block->instruction_count && (left || has_locals); i++) {
        const Instruction *instruction = &block->instructions[i];
        if (!uses_stack(instruction)) {
            if ((instruction->shape->reads | instruction->shape->writes) & popped)
                return false;
        } else if (has_locals) {
            if (room_made_by(instruction) != -form->local_bytes ||
                makes_live_flags(liveness, block, i))
                return false;
            has_locals = false;
        } else if (saved_by(instruction, OP_POP) == form->registers[--left]) {
            popped |= REGISTER_BIT(form->registers[left]);
        } else {
            return false;
        }
        code->last = i;
    }
    code->keeps_flags = live_at(liveness, block, code->last + 1) & ARITHMETIC_FLAGS;
    return !left && !has_locals;
}

static bool is_within(FrameCode code, uint32_t position)
{
    return position >= code.first && position <= code.last;
}

static bool find_prologue(Surveyor *surveyor, BlockId id)
{
    const Function *function = surveyor->frame->function;
    const Block *block = function_block(function, id);
    FrameCode *code = &surveyor->frame->blocks[id].prologue;
    for (uint32_t i = 0; i < block->instruction_count && code->first == NO_INDEX; i++) {
        int32_t growth;
        if (frame_depth(function, block->instructions[i].frame) == WORD_BYTES &&
            stack_growth(&block->instructions[i], &growth) && growth)
            code->first = i;
    }
    return code->first == NO_INDEX || read_prologue(surveyor, id, code);
}

/* Outside the frame's own code, the frame is either all there or not at all. */
static bool stays_clear_of_saves(const Surveyor *surveyor, const Instruction *instruction)
{
    const Shape *shape = instruction->shape;
    const FrameForm *form = &surveyor->frame->form;
    int32_t depth = frame_depth(surveyor->frame->function, instruction->frame), offset, growth;
    if (shape->flow == FLOW_RETURN)
        return depth == WORD_BYTES;
    if (depth == WORD_BYTES)
        return !shape_is_call(shape) &&
               (!uses_stack(instruction) || (addresses_stack(instruction, &offset) && offset >= 0));
    if (depth < whole_depth(form) || !stack_growth(instruction, &growth))
        return false;
    /* A pointer to the slots is as good as an access. */
    bool copies_pointer =
        (shape->reads & ~shape->writes & REGISTER_BIT(RSP)) && shape->flow != FLOW_SYSTEM;
    if (shape->base != RSP && !copies_pointer)
        return true;
    int64_t from_caller =
        (shape->base == RSP ? shape_displacement(shape, instruction->bytes) : 0) - depth;
    return from_caller >= -WORD_BYTES || from_caller < -WORD_BYTES * (1 + form->count);
}

/* In the original code. A handler may step over a trap, and a library may have an `exit` of its
 * own. */
static bool may_resume(const Function *function, const Block *block)
{
    const Program *program = function->program;
    const Region *callee = program_entry_at(program, block->callee);
    const char *name = callee ? callee->import : NULL;
    if (block->end == END_TRAP)
        return program_marks(program, block->resume) & MARK_TARGET;
    if (block_last(block)->reference == REFERENCE_ORIGINAL)
        import_slot(program->module, block_last(block)->target, &name);
    return import_never_returns(name) && !import_is_reserved(name);
}

static bool check_block(Surveyor *surveyor, BlockId id)
{
    const Function *function = surveyor->frame->function;
    const Block *block = function_block(function, id);
    BlockFrameCode *code = &surveyor->frame->blocks[id];
    int32_t whole = whole_depth(&surveyor->frame->form), growth;
    for (uint32_t i = 0; i < block->instruction_count; i++) {
        const Instruction *instruction = &block->instructions[i];
        /* A marker's arguments are described by where they were. */
        if (instruction_is_marker(function, instruction))
            return false;
        if (instruction->shape->operation != OP_POP)
            surveyor->frame->used |= instruction->shape->writes;
        surveyor->frame->written_in_part |= instruction->shape->writes & ~instruction->shape->kills;
        if (is_within(code->prologue, i) || is_within(code->epilogue, i))
            continue;
        if (stack_growth(instruction, &growth) && growth < 0 &&
            frame_depth(function, instruction->frame) + growth < whole) {
            if (code->epilogue.first != NO_INDEX ||
                (code->prologue.first != NO_INDEX && code->prologue.first > i) ||
                frame_depth(function, instruction->frame) != whole)
                return false;
            code->epilogue.first = i;
            if (!read_epilogue(surveyor, block, &code->epilogue))
                return false;
        } else if (!stays_clear_of_saves(surveyor, instruction) ||
                   (growth && frame_depth(function, instruction->frame) == WORD_BYTES)) {
            return false;
        }
    }
    if (block->is_transfer_point || (block->resume && may_resume(function, block)))
        return false;
    int32_t depth = frame_depth(function, block->frame);
    if (!block_ends_with_tail_call(block))
        return depth == WORD_BYTES || depth >= whole;
    return code->epilogue.first != NO_INDEX ||
           (depth == WORD_BYTES && code->prologue.first == NO_INDEX);
}

static bool names_stack(const Function *function)
{
    VEC_EACH (block, &function->blocks)
        for (uint32_t i = 0; i < block->instruction_count; i++) {
            const Shape *shape = block->instructions[i].shape;
            if (shape->base == RSP ||
                ((shape->reads & REGISTER_BIT(RSP)) && !(shape->writes & REGISTER_BIT(RSP))))
                return true;
        }
    return false;
}

/* That has the frame as it was. A jump with no table goes there, and so does an entry with no edge.
 */
static bool may_jump_to_original(const Function *function)
{
    VEC_EACH (dispatch, &function->dispatches) {
        if (dispatch->table == NO_INDEX)
            return true;
        VEC_EACH (entry, &function->tables.items[dispatch->table].entries)
            if (entry->edge == NO_INDEX &&
                (program_marks(function->program, entry->address) & MARK_TAKEN))
                return true;
    }
    return false;
}

bool know_frame(const PassRun *run, KnownFrame *frame)
{
    Function *function = run->function;
    *frame = (KnownFrame){.function = function};
    if (may_jump_to_original(function))
        return false;
    frame->blocks = arena_reserve(function->arena, function->blocks.count, sizeof *frame->blocks);
    Surveyor surveyor = {run, frame, .names_stack = names_stack(function)};
    for (BlockId id = 0; id < function->blocks.count; id++) {
        FrameCode none = {NO_INDEX, NO_INDEX, false};
        frame->blocks[id] = (BlockFrameCode){none, none};
        if (!find_prologue(&surveyor, id))
            return false;
    }
    for (BlockId id = 0; id < function->blocks.count; id++)
        if (!surveyor.has_form || !check_block(&surveyor, id))
            return false;
    for (uint32_t i = 0; i < frame->form.count; i++)
        frame->saved |= REGISTER_BIT(frame->form.registers[i]);
    frame->used &= frame->saved;
    return find_frame_fault(function) == NO_INDEX;
}

bool is_frame_code(const BlockFrameCode *code, const Block *block, uint32_t position)
{
    return (is_within(code->prologue, position) || is_within(code->epilogue, position)) &&
           uses_stack(&block->instructions[position]);
}

/* `old`, but that deep and with that many of the registers saved. */
static FrameState frame_with(const KnownFrame *frame, FrameForm *form, FrameState old,
                             int32_t depth, uint32_t saved)
{
    Function *function = frame->function;
    uint64_t key = (uint64_t)old.row << 35 | (uint64_t)saved << 32 | (uint32_t)depth;
    uint32_t number = map_get(&form->rows, key);
    if (number == NO_INDEX) {
        FrameRow row = function->rows.items[old.row];
        row.cfa_offset = depth;
        for (uint32_t i = 0; i < form->count; i++) {
            uint8_t reg = DWARF_NUMBERS[form->registers[i]];
            row.kinds[reg] = i < saved ? RULE_OFFSET : RULE_UNSPECIFIED;
            row.values[reg] = i < saved ? -WORD_BYTES * (int32_t)(2 + i) : 0;
        }
        map_put(function->arena, &form->rows, key, number = function->rows.count);
        vec_push(function->arena, &function->rows, row);
    }
    return (FrameState){number, old.site, 0};
}

static FrameState after_pushes(const KnownFrame *frame, FrameForm *form, FrameState old,
                               uint32_t count)
{
    return frame_with(frame, form, old, WORD_BYTES * (int32_t)(1 + count), count);
}

static FrameState inside(const KnownFrame *frame, FrameForm *form, FrameState old)
{
    int32_t depth = MAX(frame_depth(frame->function, old), whole_depth(form));
    return form->is_whole ? frame_with(frame, form, old, depth, form->pushed)
                          : after_pushes(frame, form, old, form->pushed);
}

FrameState reframe(const KnownFrame *frame, FrameForm *form, FrameState old)
{
    return frame_depth(frame->function, old) == WORD_BYTES ? after_pushes(frame, form, old, 0)
                                                           : inside(frame, form, old);
}

static void add_at(Snippet *snippet, FrameState frame, Encoding encoding)
{
    snippet->frame = frame;
    snippet_add(snippet, encoding);
}

static void add_room(Snippet *snippet, FrameState frame, int32_t bytes, bool keeps_flags)
{
    if (bytes)
        add_at(snippet, frame,
               keeps_flags ? encode_memory(MEMORY_LOAD_ADDRESS, RSP, memory_at(RSP, -bytes))
                           : encode_add(RSP, -bytes));
}

static int32_t room_of(const FrameForm *form)
{
    return form->is_whole ? whole_depth(form) - WORD_BYTES * (1 + form->pushed) : 0;
}

static void add_prologue(Snippet *snippet, const KnownFrame *frame, FrameForm *form, FrameState old,
                         uint32_t first, bool keeps_flags)
{
    for (uint32_t i = first; i < form->pushed; i++)
        add_at(snippet, after_pushes(frame, form, old, i), encode_push(form->registers[i]));
    add_room(snippet, after_pushes(frame, form, old, form->pushed), room_of(form), keeps_flags);
}

static void add_epilogue(Snippet *snippet, const KnownFrame *frame, FrameForm *form, FrameState old,
                         bool keeps_flags)
{
    add_room(snippet, inside(frame, form, old), -room_of(form), keeps_flags);
    for (uint32_t i = form->pushed; i > 0; i--)
        add_at(snippet, after_pushes(frame, form, old, i), encode_pop(form->registers[i - 1]));
}

void reframe_block(const KnownFrame *frame, FrameForm *form, const BlockFrameCode *code,
                   Block *block)
{
    Snippet result = snippet_at(frame->function, block->frame);
    for (uint32_t i = 0; i < block->instruction_count; i++) {
        Instruction instruction = block->instructions[i];
        if (i == code->prologue.first)
            add_prologue(&result, frame, form, instruction.frame, 0, code->prologue.keeps_flags);
        if (i == code->epilogue.last)
            add_epilogue(&result, frame, form, instruction.frame, code->epilogue.keeps_flags);
        if (is_frame_code(code, block, i))
            continue;
        instruction.frame = reframe(frame, form, instruction.frame);
        vec_push(frame->function->arena, &result.instructions, instruction);
    }
    block->frame = reframe(frame, form, block->frame);
    block_splice(block, 0, block->instruction_count, &result);
}

void add_late_saves(Snippet *snippet, const KnownFrame *frame, FrameForm *from, FrameForm *to,
                    FrameState old, bool keeps_flags)
{
    int32_t depth = frame_depth(frame->function, old);
    if (!from->is_whole)
        add_prologue(snippet, frame, to, old, from->pushed, keeps_flags);
    for (uint32_t i = from->pushed; from->is_whole && i < to->count; i++)
        add_at(snippet, inside(frame, from, old),
               encode_memory(MEMORY_STORE, to->registers[i],
                             memory_at(RSP, depth - WORD_BYTES * (int32_t)(2 + i))));
    snippet->frame = inside(frame, to, old);
}
