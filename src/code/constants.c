#include "code/constants.h"

#include "base/map.h"
#include "x86/encode.h"

enum { HALF_WORD = 4, STEPS_PER_BLOCK = 512, LEAST_STEPS = 1 << 16, MAX_SLOT = 1 << 23 };

/* A register, or the stack slot at `offset` from one. */
typedef struct {
    uint8_t reg;
    bool is_slot;
    int32_t offset;
} Location;

typedef struct {
    Point point;
    Location location;
} Lead;

typedef struct {
    Search *search;
    VEC(Lead) leads;
    IndexMap visited_slots;
    Constant result;
    bool found, failed, met_sum;
    Definitions *definitions; /* only for search_definitions */
} Trace;

Search search_begin(const Function *function)
{
    uint32_t count = function->blocks.count;
    Search search = {
        .function = function,
        .predecessors = function_predecessors(function),
        .block_writes = arena_array(function->arena, RegisterSet, count),
        .budget = (uint64_t)count * STEPS_PER_BLOCK + LEAST_STEPS,
    };
    for (BlockId id = 0; id < count; id++) {
        const Block *block = function_block(function, id);
        for (uint32_t i = 0; i < block->instruction_count; i++) {
            const Shape *shape = block->instructions[i].shape;
            search.block_writes[id] |= shape->writes | (shape_is_call(shape) ? CALLER_SAVED : 0);
        }
    }
    return search;
}

static void found_value(Trace *trace, uint64_t value)
{
    if (trace->definitions) {
        vec_push(trace->search->function->arena, &trace->definitions->constants, value);
        return;
    }
    trace->failed |= trace->found && trace->result.value != value;
    trace->found = true;
    trace->result.value = value;
}

static void found_other(Trace *trace, Point point, bool sets_register)
{
    if (trace->definitions && sets_register)
        vec_push(trace->search->function->arena, &trace->definitions->others, point);
    else
        trace->failed = true;
}

static void add_lead(Trace *trace, Point point, Location location)
{
    vec_push(trace->search->function->arena, &trace->leads, (Lead){point, location});
}

static bool is_stack_slot(const Function *function, const Instruction *instruction)
{
    const Shape *shape = instruction->shape;
    const FrameRow *row = &function->rows.items[instruction->frame.row];
    bool rbp_is_frame = row->cfa_register == DWARF_RBP || row->cfa_expression;
    return shape->index == NO_REGISTER && !shape->segment &&
           (shape->base == RSP || (shape->base == RBP && rbp_is_frame));
}

/* Goes on with the instruction's second operand, which it copies. */
static void follow_source(Trace *trace, Point point, const Instruction *instruction)
{
    const Shape *shape = instruction->shape;
    Operand source = shape->operands[1];
    if (source.kind == OPERAND_IMMEDIATE) {
        found_value(trace, shape_unsigned_immediate(shape, instruction->bytes));
    } else if (operand_is_register(source, WORD_BYTES)) {
        add_lead(trace, point, (Location){source.reg, false, 0});
    } else if (source.kind == OPERAND_MEMORY && source.size == WORD_BYTES &&
               is_stack_slot(trace->search->function, instruction)) {
        int32_t offset = (int32_t)shape_displacement(shape, instruction->bytes);
        trace->result.through_stack = true;
        add_lead(trace, point, (Location){shape->base, true, offset});
    } else {
        found_other(trace, point, true);
    }
}

/* Each step looks at one instruction, and returns whether the search goes on past it. */
static bool step_over_call(Trace *trace, const Instruction *call, RegisterSet wanted)
{
    if (call->reference == REFERENCE_RUNTIME)
        return true;
    if (wanted & (call->reference == REFERENCE_SIDE_ENTRY ? CALLER_SAVED : RESULT_REGISTERS)) {
        trace->failed = true;
        return false;
    }
    /* A compiler may know that a function of its own keeps a scratch register. Other calls leave
     * rubbish there, so a path that needs the value is one on which the call does not return. */
    const Region *callee = call->shape->flow == FLOW_CALL
                               ? program_region_at(trace->search->function->program, call->target)
                               : NULL;
    return !(wanted & CALLER_SAVED) || (callee && !callee->is_stub);
}

static bool is_sum(const Shape *shape)
{
    return shape->operation == OP_ADD || shape->operation == OP_SUBTRACT ||
           (shape->operation == OP_LOAD_ADDRESS && shape->base != RIP);
}

static bool step_for_register(Trace *trace, Point point, const Instruction *instruction,
                              Register reg)
{
    const Shape *shape = instruction->shape;
    if (shape_is_call(shape))
        return step_over_call(trace, instruction, REGISTER_BIT(reg));
    if (!(shape->writes & REGISTER_BIT(reg)))
        return true;

    trace->met_sum |= is_sum(shape);
    bool sets_all =
        operand_is_register(shape->operands[0], HALF_WORD) && shape->operands[0].reg == reg;
    if (sets_all && shape->operation == OP_CLEAR)
        found_value(trace, 0);
    else if (sets_all && shape->operation == OP_LOAD_ADDRESS && shape->base == RIP)
        found_value(trace, instruction->target);
    else if (sets_all && (shape->operation == OP_MOVE || shape->operation == OP_MOVE_IF))
        follow_source(trace, point, instruction);
    else
        found_other(trace, point, sets_all);
    return shape->operation == OP_MOVE_IF;
}

static bool step_over_stack_change(Trace *trace, const Instruction *instruction, Location *slot)
{
    const Shape *shape = instruction->shape;
    bool by_constant = shape->operands[1].kind == OPERAND_IMMEDIATE;
    int64_t amount = shape_immediate(shape, instruction->bytes), offset = slot->offset;
    if (slot->reg == RSP && shape->operation == OP_PUSH && offset != 0)
        offset -= WORD_BYTES;
    else if (slot->reg == RSP && shape->operation == OP_POP)
        offset += WORD_BYTES;
    else if (by_constant && (shape->operation == OP_ADD || shape->operation == OP_SUBTRACT))
        offset += shape->operation == OP_ADD ? amount : -amount;
    else
        trace->failed = true;
    trace->failed |= offset <= -MAX_SLOT || offset >= MAX_SLOT;
    slot->offset = (int32_t)offset;
    return true;
}

static bool step_for_slot(Trace *trace, Point point, const Instruction *instruction, Location *slot)
{
    const Shape *shape = instruction->shape;
    if (shape_is_call(shape))
        return true;
    if (shape->writes & REGISTER_BIT(slot->reg))
        return step_over_stack_change(trace, instruction, slot);
    if (!shape->writes_memory || shape->base != slot->reg || shape->index != NO_REGISTER)
        return true;

    int64_t start = shape_displacement(shape, instruction->bytes);
    uint8_t size = shape_memory_size(shape);
    if (start >= slot->offset + WORD_BYTES || start + size <= slot->offset)
        return true;
    if (shape->operation == OP_MOVE && start == slot->offset && size == WORD_BYTES)
        follow_source(trace, point, instruction);
    else
        trace->failed = true;
    return false;
}

static bool is_first_visit(Trace *trace, BlockId block, Location location)
{
    Search *search = trace->search;
    if (!location.is_slot) {
        uint32_t *last = &search->visited[(size_t)block * REGISTER_COUNT + location.reg];
        bool is_first = *last != search->number;
        *last = search->number;
        return is_first;
    }
    uint64_t key = (uint64_t)block << 32 | (uint32_t)location.offset << 8 | location.reg;
    if (map_get(&trace->visited_slots, key) != NO_INDEX)
        return false;
    map_put(search->function->arena, &trace->visited_slots, key, 0);
    return true;
}

static void follow_predecessors(Trace *trace, BlockId id, Location location)
{
    const Search *search = trace->search;
    const Function *function = search->function;
    trace->failed |=
        id == BLOCK_ENTRY || search->predecessors.first[id] == search->predecessors.first[id + 1];
    EACH_PREDECESSOR (predecessor, &search->predecessors, id) {
        const Block *from = function_block(function, predecessor->from);
        /* The unwinder pops a call's stack arguments before it enters a landing pad. */
        if (predecessor->edge == NO_INDEX && location.reg == RSP)
            trace->failed |= function->rows.items[block_last(from)->frame.row].arguments_size != 0;
        if (is_first_visit(trace, predecessor->from, location))
            add_lead(trace, (Point){predecessor->from, from->instruction_count}, location);
    }
}

static void follow_lead(Trace *trace, Lead lead)
{
    Search *search = trace->search;
    const Block *block = function_block(search->function, lead.point.block);
    Location location = lead.location;
    Point point = lead.point;
    if (!location.is_slot && !(search->block_writes[point.block] & REGISTER_BIT(location.reg)))
        point.position = 0;
    search->budget -= MIN(search->budget, point.position / WORD_BYTES + 1);
    trace->failed |= search->budget == 0;

    while (point.position > 0 && !trace->failed) {
        const Instruction *instruction = &block->instructions[--point.position];
        if (!(location.is_slot ? step_for_slot(trace, point, instruction, &location)
                               : step_for_register(trace, point, instruction, location.reg)))
            return;
    }
    if (!trace->failed)
        follow_predecessors(trace, point.block, location);
}

static Trace trace_begin(Search *search, Point point, Register reg)
{
    const Function *function = search->function;
    if (!search->visited)
        search->visited =
            arena_array(function->arena, uint32_t, (size_t)function->blocks.count * REGISTER_COUNT);
    search->number++;

    Trace trace = {.search = search, .failed = reg >= REGISTER_COUNT || reg == RSP};
    if (!trace.failed)
        add_lead(&trace, point, (Location){(uint8_t)reg, false, 0});
    return trace;
}

bool search_finds_sum(Search *search, Point point, Register reg)
{
    Trace trace = trace_begin(search, point, reg);
    while (trace.leads.count && !trace.met_sum && search->budget) {
        trace.failed = false; /* One path that is lost says nothing of the others. */
        follow_lead(&trace, vec_pop(&trace.leads));
    }
    return trace.met_sum || (!search->budget && reg < REGISTER_COUNT);
}

Definitions search_definitions(Search *search, Point point, Register reg)
{
    Trace trace = trace_begin(search, point, reg);
    Definitions definitions = {.is_complete = !trace.failed};
    trace.definitions = &definitions;
    while (trace.leads.count && search->budget) {
        trace.failed = false;
        follow_lead(&trace, vec_pop(&trace.leads));
        definitions.is_complete &= !trace.failed;
    }
    definitions.is_complete &= search->budget > 0;
    return definitions;
}

Constant search_constant(Search *search, Point point, Register reg)
{
    Trace trace = trace_begin(search, point, reg);
    while (trace.leads.count && !trace.failed)
        follow_lead(&trace, vec_pop(&trace.leads));
    trace.result.is_known = trace.found && !trace.failed;
    return trace.result;
}
