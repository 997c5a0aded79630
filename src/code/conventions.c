#include "code/conventions.h"

#include "code/neighbours.h"
#include "x86/encode.h"

enum { MAX_STEPS = 32 };

bool reads_flags_from(const Program *program, Decoder *decoder, uint64_t address, RegisterSet flags)
{
    Bytes code = module_bytes_at(program->module, address);
    for (int step = 0; step < MAX_STEPS && flags && range_contains(program->span, address);
         step++) {
        const Shape *shape = decode(decoder, code.data, code.size);
        if (!shape)
            return false;
        if (shape->reads & flags)
            return true;
        flags &= ~surely_killed(shape, code.data);
        if (shape->flow == FLOW_JUMP) {
            address = shape_target(shape, code.data, address);
            code = module_bytes_at(program->module, address);
        } else if (shape_is_call(shape) || shape_is_terminator(shape)) {
            return false;
        } else {
            address += shape->length;
            code = (Bytes){code.data + shape->length, code.size - shape->length};
        }
    }
    return false;
}

/* Where the return address is while a function's first instructions run. */
typedef struct {
    int64_t above_rsp, above_rbp;
    bool rbp_is_frame;
    RegisterSet copies;
} ReturnAddress;

static bool names_return_slot(const ReturnAddress *where, const Shape *shape, const uint8_t *bytes)
{
    if (!shape->has_memory_operand || shape->index != NO_REGISTER ||
        shape->operation == OP_LOAD_ADDRESS)
        return false;
    int64_t offset = shape_displacement(shape, bytes);
    return (shape->base == RSP && offset == where->above_rsp) ||
           (shape->base == RBP && where->rbp_is_frame && offset == where->above_rbp);
}

static bool depends_on_return_address(const ReturnAddress *where, const Shape *shape,
                                      const uint8_t *bytes)
{
    bool adds = shape->operation == OP_ADD || shape->operation == OP_SUBTRACT;
    bool adds_constant = adds && shape_immediate(shape, bytes) != 0;
    if (adds_constant && names_return_slot(where, shape, bytes))
        return true;
    if (adds_constant && operand_is_register(shape->operands[0], WORD_BYTES))
        return where->copies & REGISTER_BIT(shape->operands[0].reg);
    return shape->has_memory_operand && shape->operation != OP_NOP &&
           shape->base < REGISTER_COUNT && (where->copies & REGISTER_BIT(shape->base));
}

/* False once the stack pointer is no longer known. */
static bool follow_return_address(ReturnAddress *where, const Shape *shape, const uint8_t *bytes)
{
    Operand to = shape->operands[0], from = shape->operands[1];
    bool moves = shape->operation == OP_MOVE && operand_is_register(to, WORD_BYTES);
    bool copies =
        (shape->operation == OP_POP && to.kind == OPERAND_REGISTER && !where->above_rsp) ||
        (moves && names_return_slot(where, shape, bytes)) ||
        (moves && from.kind == OPERAND_REGISTER && where->copies & REGISTER_BIT(from.reg));
    where->copies = (where->copies & ~shape->writes) | (copies ? REGISTER_BIT(to.reg) : 0);

    if (shape->writes & REGISTER_BIT(RBP)) {
        where->rbp_is_frame = moves && from.kind == OPERAND_REGISTER && from.reg == RSP;
        where->above_rbp = where->above_rsp;
    }
    if (shape->operation == OP_PUSH || shape->operation == OP_POP)
        where->above_rsp += shape->operation == OP_PUSH ? WORD_BYTES : -WORD_BYTES;
    else if (shape->operation == OP_SUBTRACT && to.reg == RSP && from.kind == OPERAND_IMMEDIATE)
        where->above_rsp += shape_immediate(shape, bytes);
    else if (shape->operation == OP_ADD && to.reg == RSP && from.kind == OPERAND_IMMEDIATE)
        where->above_rsp -= shape_immediate(shape, bytes);
    else if (shape->operation == OP_LOAD_ADDRESS && to.reg == RSP && shape->base == RSP &&
             shape->index == NO_REGISTER)
        where->above_rsp -= shape_displacement(shape, bytes);
    else if (shape->writes & REGISTER_BIT(RSP))
        return false;
    return true;
}

ReturnAddressUse return_address_use(const Program *program, Decoder *decoder, const Region *entry)
{
    Bytes code = module_bytes_at(program->module, entry->start);
    size_t size = MIN(code.size, entry->end - entry->start);
    ReturnAddress where = {0};
    bool handled = false;
    for (size_t offset = 0, step = 0; step < MAX_STEPS; step++) {
        const uint8_t *bytes = code.data + offset;
        const Shape *shape = decode(decoder, bytes, size - offset);
        handled |= shape && shape->flow == FLOW_RETURN && where.above_rsp != 0;
        if (!shape || shape_is_call(shape) || shape_is_terminator(shape))
            break;
        if (depends_on_return_address(&where, shape, bytes))
            return RETURN_ADDRESS_FOLLOWED;
        handled |= names_return_slot(&where, shape, bytes);
        if (!follow_return_address(&where, shape, bytes))
            break;
        offset += shape->length;
    }
    return handled ? RETURN_ADDRESS_HANDLED : RETURN_ADDRESS_PLAIN;
}

bool may_switch_stacks(const Shape *shape)
{
    Operand to = shape->operands[0], from = shape->operands[1];
    if (shape->operation == OP_MOVE || shape->operation == OP_MOVE_IF)
        return to.reg == RSP && from.reg != RBP;
    if (shape->operation == OP_LOAD_ADDRESS)
        return to.reg == RSP && shape->base != RSP && shape->base != RBP;
    if (shape->operation == OP_POP)
        return to.reg == RSP;
    return shape->operation == OP_EXCHANGE && (shape->writes & REGISTER_BIT(RSP));
}

typedef struct {
    Program *program;
    Neighbours sources; /* that transfer control to each region */
    IndexVec changed;
    Arena arena;
} Propagation;

static bool establish(bool *fact, bool value)
{
    bool changed = value && !*fact;
    *fact |= value;
    return changed;
}

static const Region *region_after(const Program *program, const Region *region)
{
    const Region *next = program_region_at(program, region->end);
    return next && next->is_padding ? program_region_at(program, next->end) : next;
}

static void collect_incoming(Propagation *state, uint32_t number)
{
    Region *region = &state->program->regions.items[number];
    for (const Link *link = region->links; link < region->links + region->link_count; link++) {
        if (!link_transfers_control(link))
            continue;
        const Region *target = link->kind == LINK_FALL
                                   ? region_after(state->program, region)
                                   : program_region_at(state->program, link->target);
        if (target) {
            add_neighbour(&state->sources, region_number(state->program, target), number, link);
        } else {
            region->may_leave = true;
            region->may_return |= link->kind != LINK_CALL;
        }
    }
}

/* A region that ends with a call runs into the next one if that call returns. */
static bool returns_past_last_call(const Program *program, const Region *caller,
                                   const Region *callee)
{
    if (caller->last_callee != callee->start || !callee->may_return || callee->is_stub)
        return false;
    const Region *next = region_after(program, caller);
    return next && next->is_entry;
}

static void tell_sources(Propagation *state, uint32_t number)
{
    Region *regions = state->program->regions.items;
    const Region *target = &regions[number];
    const Neighbours *sources = &state->sources;
    for (const Neighbour *incoming = neighbour_at(sources, sources->first[number]); incoming;
         incoming = neighbour_at(sources, incoming->next)) {
        Region *source = &regions[incoming->region];
        bool changed = establish(&source->may_leave, target->may_leave);
        if (incoming->is_call) {
            changed |= establish(&source->may_return,
                                 returns_past_last_call(state->program, source, target));
        } else {
            changed |= establish(&source->may_return, target->may_return);
            changed |= establish(&source->calls_outside, target->calls_outside);
        }
        if (changed)
            vec_push(&state->arena, &state->changed, incoming->region);
    }
}

/* Whoever returns on behalf of a function whose flags are read must keep them too. */
static void mark_returns_flags(Propagation *state, uint64_t address)
{
    Region *region = program_region_at(state->program, address);
    if (region && region->may_return && establish(&region->returns_flags, true))
        vec_push(&state->arena, &state->changed, region_number(state->program, region));
}

static void propagate_returned_flags(Propagation *state)
{
    const Program *program = state->program;
    VEC_EACH (region, &program->regions)
        for (uint32_t i = 0; i < region->link_count; i++)
            if (region->links[i].flags_read_after && region->reason == REASON_NONE)
                mark_returns_flags(state, region->links[i].target);
    while (state->changed.count) {
        const Region *region = &program->regions.items[vec_pop(&state->changed)];
        for (const Link *link = region->links; link < region->links + region->link_count; link++)
            if (link->kind == LINK_FALL && region_after(program, region))
                mark_returns_flags(state, region_after(program, region)->start);
            else if (link->kind == LINK_JUMP || link->kind == LINK_BRANCH)
                mark_returns_flags(state, link->target);
    }
}

void propagate_conventions(Program *program)
{
    Propagation state = {.program = program};
    state.sources = no_neighbours(program, &state.arena);
    for (uint32_t i = 0; i < program->regions.count; i++) {
        collect_incoming(&state, i);
        vec_push(&state.arena, &state.changed, i);
    }
    while (state.changed.count)
        tell_sources(&state, vec_pop(&state.changed));
    propagate_returned_flags(&state);
    arena_free(&state.arena);
}
