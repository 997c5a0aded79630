/* routine_bodies.c - a routine's copy lies far from the tool, and the tool's code is not executable
 * in the program. So data gets absolute addresses, calls go to other copies or to the runtime, and
 * indirect jumps look their target up. */
#include "code/constants.h"
#include "code/lift.h"
#include "code/stubs.h"
#include "passes/passes.h"
#include "weave/routine_parts.h"

#define USES_THREAD_LOCAL "uses a thread-local variable; use hone_this_thread_data"
#define USES_IMPORT "uses %s, which is not the tool's own" ROUTINE_ADVICE

enum { CANARY_OFFSET = 0x28, LIBRARY_ARGUMENTS = 1 << RDI | 1 << RSI | 1 << RDX | 1 << RCX };

/* What stands in for an import: a function of the runtime, or a load from the ThreadArea. */
typedef struct {
    const char *name;
    Reference reference;
    uint32_t target;
} Substitute;

static const Substitute SUBSTITUTES[] = {
    {"memcpy", REFERENCE_RUNTIME, RUNTIME_MEMMOVE},
    {"memmove", REFERENCE_RUNTIME, RUNTIME_MEMMOVE},
    {"memset", REFERENCE_RUNTIME, RUNTIME_MEMSET},
    {"memcmp", REFERENCE_RUNTIME, RUNTIME_MEMCMP},
    {"bcmp", REFERENCE_RUNTIME, RUNTIME_MEMCMP},
    {"strlen", REFERENCE_RUNTIME, RUNTIME_STRLEN},
    {"strcmp", REFERENCE_RUNTIME, RUNTIME_STRCMP},
    {"__memcpy_chk", REFERENCE_RUNTIME, RUNTIME_MEMMOVE_CHECKED},
    {"__memmove_chk", REFERENCE_RUNTIME, RUNTIME_MEMMOVE_CHECKED},
    {"__memset_chk", REFERENCE_RUNTIME, RUNTIME_MEMSET_CHECKED},
    {"__stack_chk_fail", REFERENCE_RUNTIME, RUNTIME_OVERFLOW},
    {"hone_alloc", REFERENCE_RUNTIME, RUNTIME_ALLOCATE},
    {"hone_buffer_put", REFERENCE_RUNTIME, RUNTIME_BUFFER_PUT},
    {"hone_this_thread_id", REFERENCE_THREAD_FIELD, offsetof(ThreadArea, id)},
    {"hone_this_thread_data", REFERENCE_THREAD_FIELD, offsetof(ThreadArea, data)},
};

/* Here a function is known by its handle: its address, or if it is an import, that of its slot. */
typedef struct {
    Routines *routines;
    Body *body;
    Function *function;
    AddressVec loaded, called; /* handles that were put in registers, and called through them */
} Converter;

/* Only the first fault counts. */
#define refuse(converter, ...)                                                                     \
    ((converter)->body->fault                                                                      \
         ? NULL                                                                                    \
         : ((converter)->body->fault = arena_printf(&(converter)->routines->arena, __VA_ARGS__)))

static const Relocation *slot_at(const Module *module, uint64_t address)
{
    const Relocation *slot = module_relocation_at(module, address);
    return slot && (slot->kind == RELOCATION_PLT_SLOT || slot->kind == RELOCATION_GOT_SLOT) ? slot
                                                                                            : NULL;
}

/* What a word that never changes leads to, or 0. */
static uint64_t handle_in(const Module *module, uint64_t address)
{
    const Relocation *slot = slot_at(module, address);
    return !slot ? 0 : slot->value ? slot->value : address;
}

static void set_encoding(Function *function, Instruction *instruction, Encoding encoding)
{
    instruction->bytes = arena_copy(function->arena, encoding.bytes, encoding.length, 1);
    instruction->shape = decode(function->decoder, instruction->bytes, encoding.length);
    instruction->reference = REFERENCE_NONE;
}

static void make_absolute(Converter *converter, Instruction *instruction, uint64_t address)
{
    const Shape *shape = instruction->shape;
    Encoding encoding = shape->operation == OP_LOAD_ADDRESS && shape->operands[0].size == WORD_BYTES
                            ? encode_constant(shape->operands[0].reg, (uint32_t)address)
                            : encode_absolute(shape, instruction->bytes, (uint32_t)address);
    const Shape *changed = decode(converter->function->decoder, encoding.bytes, encoding.length);
    if (address > INT32_MAX || !changed || changed->index != NO_REGISTER)
        refuse(converter, "%s", reason_text(REASON_UNSUPPORTED_INSTRUCTION));
    else
        set_encoding(converter->function, instruction, encoding);
}

/* Early in a program there is no %fs, so a stack protector gets a constant of the tool's. */
static void convert_segment(Converter *converter, Instruction *instruction)
{
    const Shape *shape = instruction->shape;
    if (shape->segment == SEGMENT_FS && shape->base == NO_REGISTER && shape->index == NO_REGISTER &&
        shape_displacement(shape, instruction->bytes) == CANARY_OFFSET)
        make_absolute(converter, instruction, converter->routines->module.image.start);
    else
        refuse(converter, USES_THREAD_LOCAL);
}

static void convert_operand(Converter *converter, Instruction *instruction)
{
    const Module *module = &converter->routines->module;
    const Shape *shape = instruction->shape;
    uint64_t address = instruction->target, handle = handle_in(module, address);
    if (handle && shape->operation == OP_MOVE &&
        operand_is_register(shape->operands[0], WORD_BYTES)) {
        vec_push(converter->function->arena, &converter->loaded, handle);
        set_encoding(converter->function, instruction,
                     encode_constant(shape->operands[0].reg, (uint32_t)handle));
        return;
    }
    if (shape->operation == OP_LOAD_ADDRESS || handle == address)
        vec_push(converter->function->arena, &converter->loaded, address);
    make_absolute(converter, instruction, address);
}

static bool transfers_through_slot(const Module *module, const Instruction *instruction)
{
    return instruction->shape->flow != FLOW_NEXT && instruction->shape->base == RIP &&
           slot_at(module, instruction->target);
}

static void convert_data(Converter *converter)
{
    VEC_EACH (block, &converter->function->blocks)
        for (uint32_t i = 0; i < block->instruction_count; i++) {
            Instruction *instruction = &block->instructions[i];
            if (instruction->shape->segment || instruction->shape->uses_gs)
                convert_segment(converter, instruction);
            else if (instruction->reference == REFERENCE_ORIGINAL &&
                     !transfers_through_slot(&converter->routines->module, instruction))
                convert_operand(converter, instruction);
        }
}

static bool is_function(const Converter *converter, uint64_t handle)
{
    return slot_at(&converter->routines->module, handle) ||
           program_entry_at(&converter->routines->program, handle);
}

/* With -fno-plt, clang keeps an import that it calls often in a register. */
static uint64_t handle_in_register(Converter *converter, Search *search, BlockId id)
{
    const Block *block = function_block(converter->function, id);
    Operand operand = block_last(block)->shape->operands[0];
    if (operand.kind != OPERAND_REGISTER)
        return 0;
    Constant found =
        search_constant(search, (Point){id, block->instruction_count - 1}, operand.reg);
    if (!found.is_known || !is_function(converter, found.value) ||
        (found.through_stack && !slot_at(&converter->routines->module, found.value)))
        return 0;
    vec_push(converter->function->arena, &converter->called, found.value);
    return found.value;
}

/* 0 for a pointer. */
static uint64_t callee_of(Converter *converter, Search *search, BlockId id)
{
    const Module *module = &converter->routines->module;
    const Block *block = function_block(converter->function, id);
    if (block->callee) {
        uint64_t slot = stub_slot(module, converter->function->decoder, block->callee);
        return handle_in(module, slot) ? handle_in(module, slot) : block->callee;
    }
    return block_last(block)->shape->base == RIP ? handle_in(module, block_last(block)->target)
                                                 : handle_in_register(converter, search, id);
}

/* A block that falls into another function has no instruction to replace. */
static void end_block_with(Function *function, Block *block, Encoding encoding, Reference reference,
                           uint64_t target)
{
    uint32_t count = block->instruction_count;
    Snippet snippet = snippet_at(function, count ? block_last(block)->frame : block->frame);
    snippet_add_reference(&snippet, encoding, reference, target);
    if (block_ends_with_tail_call(block) && reference == REFERENCE_THREAD_FIELD)
        snippet_add(&snippet, RETURN);
    block_splice(block, count - (count > 0), count > 0, &snippet);
    block->callee = 0;
}

static void send_call(Function *function, Block *block, Reference reference, uint64_t target)
{
    if (reference == REFERENCE_THREAD_FIELD) {
        MemoryOperand field = memory_at(NO_REGISTER, 0);
        field.segment = SEGMENT_GS;
        end_block_with(function, block, encode_memory(MEMORY_LOAD, RAX, field), reference, target);
        block->end = block_ends_with_tail_call(block) ? END_RETURN : END_FALL;
    } else {
        end_block_with(function, block,
                       block_ends_with_tail_call(block) ? encode_jump(false, 0) : encode_call(),
                       reference, target);
        block->end = block_ends_with_tail_call(block) ? END_INDIRECT_TAIL : END_CALL;
    }
}

static void call_import(Converter *converter, Block *block, const char *name)
{
    const Substitute *found = SUBSTITUTES;
    while (found < SUBSTITUTES + COUNT(SUBSTITUTES) && strcmp(found->name, name) != 0)
        found++;
    if (found == SUBSTITUTES + COUNT(SUBSTITUTES)) {
        if (!strcmp(name, "__tls_get_addr"))
            refuse(converter, USES_THREAD_LOCAL);
        refuse(converter, "calls %s, which cannot run in the program" ROUTINE_ADVICE, name);
        return;
    }
    if (found->reference == REFERENCE_RUNTIME && found->target != RUNTIME_OVERFLOW)
        effects_merge(&converter->body->effects,
                      &(Effects){.reads = LIBRARY_ARGUMENTS,
                                 .writes = CALLER_SAVED | ARITHMETIC_FLAGS,
                                 .extended.uses_direction = true,
                                 .needs_alignment = true});
    send_call(converter->function, block, found->reference, found->target);
}

static void call_own(Converter *converter, Block *block, uint64_t address)
{
    Routines *routines = converter->routines;
    Callee callee = {routines_body_at(routines, address), block_ends_with_tail_call(block)};
    vec_push(&routines->arena, &converter->body->callees, callee);
    send_call(converter->function, block, REFERENCE_ROUTINE,
              routines->bodies.items[callee.body]->number);
}

/* The jump with which a lookup gives up has no origin. */
static bool leaves_by_call(const Block *block)
{
    if (block->end == END_INDIRECT_TAIL)
        return block_last(block)->origin;
    return block_ends_with_call(block) || block->end == END_TAIL_CALL;
}

/* A wrapper's frames get marks. Its call through a pointer may come back in a new process. */
static void follow_call(Function *function, Block *block)
{
    Snippet snippet = snippet_at(function, block_last(block)->frame);
    const FrameRow *row = &function->rows.items[snippet.frame.row];
    bool is_known = snippet.frame.row != ROW_UNKNOWN && !row->cfa_expression;
    uint32_t changes_rbp = row->kinds[DWARF_RBP] != RULE_UNSPECIFIED;
    if (is_known && row->cfa_register == DWARF_RSP)
        snippet_mark_frame(&snippet, row->cfa_offset | changes_rbp << FRAME_MARK_CHANGES_RBP_BIT);
    else if (is_known && row->cfa_register == DWARF_RBP && row->cfa_offset == 2 * WORD_BYTES)
        snippet_mark_frame(&snippet, 0);
    if (block->end == END_INDIRECT_CALL)
        snippet_call_runtime(&snippet, RUNTIME_CHECK_THREAD, 0);
    block_splice(block, block->instruction_count, 0, &snippet);
    block->end = END_FALL;
}

static void convert_calls(Converter *converter)
{
    Function *function = converter->function;
    Search search = search_begin(function);
    uint64_t *callees = arena_array(function->arena, uint64_t, function->blocks.count);
    for (BlockId id = 0; id < function->blocks.count; id++)
        if (leaves_by_call(function_block(function, id)))
            callees[id] = callee_of(converter, &search, id);
    for (BlockId id = 0; id < function->blocks.count; id++) {
        Block *block = function_block(function, id);
        const Relocation *import = slot_at(&converter->routines->module, callees[id]);
        if (import)
            call_import(converter, block, import->symbol);
        else if (callees[id])
            call_own(converter, block, callees[id]);
        else
            converter->body->calls_pointer |= leaves_by_call(block);
        if (!import && block_ends_with_call(block))
            follow_call(function, block);
    }
}

static void check_handles(Converter *converter)
{
    Routines *routines = converter->routines;
    addresses_sort_unique(&converter->called);
    VEC_EACH (handle, &converter->loaded) {
        const Relocation *import = slot_at(&routines->module, *handle);
        if (addresses_contain(&converter->called, *handle) || !is_function(converter, *handle))
            continue;
        if (import)
            refuse(converter, USES_IMPORT, import->symbol);
        else
            converter->body->wrapper_fault = arena_printf(
                &routines->arena, "takes the address of %s, which the program cannot call",
                routines_name_at(routines, *handle));
    }
}

static BlockId add_trap(Function *function, FrameState frame)
{
    Snippet snippet = snippet_at(function, frame);
    snippet_add(&snippet, TRAP);
    BlockId id = function_add_block(function, &(Block){.frame = frame}, END_TRAP, 0);
    block_splice(function_block(function, id), 0, 0, &snippet);
    return id;
}

/* Adds an edge, after the block's others, to a trap. */
static void add_dead_end(Function *function, BlockId id)
{
    Block old = *function_block(function, id);
    BlockId trap = add_trap(function, old.instruction_count ? block_last(&old)->frame : old.frame);
    Block *block = function_block(function, id);
    block->first_edge = function->edges.count;
    block->edge_count++;
    block->resume = 0;
    for (uint32_t i = 0; i < old.edge_count; i++)
        vec_push(function->arena, &function->edges, *block_edge(function, &old, i));
    vec_push(function->arena, &function->edges, (Edge){trap, 0});
}

/* The tool's own tables still give its own addresses, and nothing may go back to those. */
static void convert_jumps(Converter *converter)
{
    Function *function = converter->function;
    for (BlockId id = 0, count = function->blocks.count; id < count; id++)
        if (function_block(function, id)->resume)
            add_dead_end(function, id);
    VEC_EACH (dispatch, &function->dispatches)
        if (dispatch->table != NO_INDEX) {
            add_dead_end(function, dispatch->block);
            dispatch->table = NO_INDEX;
        }
    function->tables.count = 0;
    look_up_labels(function);
    function_place_new_blocks(function);
    VEC_EACH (block, &function->blocks)
        for (uint32_t i = 0; i < block->instruction_count; i++)
            if (block->instructions[i].reference == REFERENCE_ORIGINAL)
                make_absolute(converter, &block->instructions[i], block->instructions[i].target);
}

static Reason convert(Converter *converter)
{
    Routines *routines = converter->routines;
    Body *body = converter->body;
    if (body->function.has_exception_table)
        refuse(converter, "has an exception table; compile the tool with -fno-exceptions");
    convert_data(converter);
    convert_calls(converter);
    check_handles(converter);
    if (body->fault)
        return REASON_NONE;
    convert_jumps(converter);
    effects_add_function(&body->effects, &body->function);
    body->function.personality = (TablePointer){0};
    body->function.counts = true; /* which is to say that its origins are of no interest */
    return assemble_function(&routines->assembler, &body->function, &routines->arena,
                             routines->copies.items[body->number]);
}

void body_lift(Routines *routines, Body *body)
{
    Program *program = &routines->program;
    const Region *entry = program_entry_at(program, body->address);
    Converter converter = {routines, body, &body->function, {0}, {0}};
    body->is_lifted = true;
    if (!entry || entry->is_stub) {
        body->fault = "is not a plain function of the tool" ROUTINE_ADVICE;
        return;
    }
    Reason reason =
        lift_function(program, entry, &program->decoders[0], &routines->arena, &body->function);
    /* Only a jump of its own could lead to such places, and compilers leave dead labels behind. */
    if (!reason || reason == REASON_LABEL_TAKEN || reason == REASON_UNREACHED_BYTES) {
        Reason converted = convert(&converter);
        reason = converted || !body->calls_pointer ? converted : reason;
    }
    if (reason)
        refuse(&converter, "%s" ROUTINE_ADVICE, reason_text(reason));
}
