#include "code/sweep.h"

#include "code/conventions.h"
#include "code/imports.h"
#include "code/trails.h"
#include "code/trust.h"
#include "elf/exceptions.h"

typedef struct {
    const Program *program;
    Region *region;
    Decoder *decoder;
    SweepWorker *worker;
    VEC(Link) links;
    RegisterSet inherited_flags; /* not set since the region's start or the last call */
    uint32_t last_call;          /* the link of that call, or NO_INDEX */
    bool seen_call;
    bool has_frame_pointer;
    bool has_unread_test; /* the last use of the flags was to set them, and nothing else */
    uint64_t data_until, first_gs_use;
} Sweep;

static void add_link(Sweep *sweep, LinkKind kind, uint64_t target)
{
    vec_push(&sweep->worker->scratch, &sweep->links, (Link){target, (uint8_t)kind, false});
}

static bool mark_if_inside(Sweep *sweep, uint64_t address, uint8_t mark)
{
    if (address < sweep->region->start || address >= sweep->region->end)
        return false;
    sweep->program->marks[address - sweep->program->span.start] |= mark;
    return true;
}

static void note_jump(Sweep *sweep, LinkKind kind, uint64_t target)
{
    if (!mark_if_inside(sweep, target, MARK_TARGET))
        add_link(sweep, kind, target);
}

static void note_number(Sweep *sweep, uint64_t value, LinkKind kind)
{
    if (range_contains(sweep->program->span, value))
        add_link(sweep, kind, value);
}

static void note_relative_operand(Sweep *sweep, const Shape *shape, uint64_t target)
{
    bool computes_address = shape->operation == OP_LOAD_ADDRESS;
    note_number(sweep, target, computes_address ? LINK_ADDRESS : LINK_READ);
    if (computes_address && !program_region_at(sweep->program, target))
        vec_push(&sweep->worker->kept, &sweep->worker->data_references, target);
}

/* At a fixed address, any wide constant may be the address of code. */
static void note_absolute_operands(Sweep *sweep, const Shape *shape, const uint8_t *bytes)
{
    if (shape->immediate_size >= sizeof(uint32_t) && !shape_is_direct_transfer(shape)) {
        bool moves_or_compares = shape->operation == OP_MOVE || shape->operation == OP_PUSH ||
                                 (shape->operation == OP_COMPARE && shape->operands[0].size == 8);
        note_number(sweep, (uint64_t)shape_immediate(shape, bytes),
                    moves_or_compares ? LINK_ADDRESS : LINK_NUMBER);
    }
    if (shape->displacement_size >= sizeof(uint32_t) && shape->base != RIP)
        note_number(sweep, (uint64_t)shape_displacement(shape, bytes), LINK_READ);
}

static void note_mention(Sweep *sweep, const Shape *shape, const uint8_t *bytes, uint64_t address)
{
    const Program *program = sweep->program;
    bool takes = (shape->operation == OP_LOAD_ADDRESS || shape->operation == OP_MOVE) &&
                 shape->operands[0].kind == OPERAND_REGISTER &&
                 code_named_by(program, shape, bytes, address);
    if (takes || (shape->base == RIP && shape->access_count &&
                  range_contains(program->span, shape_target(shape, bytes, address))))
        vec_push(&sweep->worker->kept, &sweep->worker->mentions, address);
}

static void note_indirect_transfer(Sweep *sweep, const Shape *shape, uint64_t slot)
{
    const char *name = NULL;
    bool is_import = slot && import_slot(sweep->program->module, slot, &name);
    Region *region = sweep->region;
    region->may_leave |= !import_always_returns(name);
    /* A TLS descriptor is called through rax, and keeps all other registers. */
    region->calls_unknown_code |= is_import ? !import_never_returns(name)
                                            : shape->flow == FLOW_INDIRECT_CALL &&
                                                  (shape->base != RAX || shape->displacement_size);
    if (shape->flow == FLOW_INDIRECT_JUMP) {
        region->has_indirect_jump |= !is_import;
        region->calls_outside |= !import_always_returns(name);
        region->may_return |= !import_never_returns(name);
    }
}

static void note_flow(Sweep *sweep, const Shape *shape, uint64_t target)
{
    switch (shape->flow) {
    case FLOW_JUMP:
        note_jump(sweep, LINK_JUMP, target);
        break;
    case FLOW_BRANCH:
    case FLOW_COUNTED_BRANCH:
        note_jump(sweep, LINK_BRANCH, target);
        break;
    case FLOW_CALL:
        add_link(sweep, LINK_CALL, target);
        break;
    case FLOW_INDIRECT_CALL:
    case FLOW_INDIRECT_JUMP:
        note_indirect_transfer(sweep, shape, target);
        break;
    case FLOW_RETURN:
        sweep->region->may_return = true;
        break;
    case FLOW_UNSUPPORTED:
        sweep->region->may_return = sweep->region->may_leave = true;
        break;
    default:
        sweep->region->may_leave = true;
    }
}

/* The ABI passes no flags into or out of a function, but assembly code may. */
static void note_flag_use(Sweep *sweep, const Shape *shape, const uint8_t *bytes, uint64_t target)
{
    bool jumps = shape->flow == FLOW_JUMP;
    if ((shape->reads & sweep->inherited_flags) ||
        (jumps &&
         reads_flags_from(sweep->program, sweep->decoder, target, sweep->inherited_flags))) {
        if (!sweep->seen_call)
            sweep->region->takes_flags = true;
        else if (sweep->last_call != NO_INDEX)
            sweep->links.items[sweep->last_call].flags_read_after = true;
    }
    sweep->inherited_flags &= shape_is_terminator(shape) ? 0 : ~surely_killed(shape, bytes);
}

/* A caller that comes by a pointer is not seen to read the flags, but no test is made in vain. */
static void note_tests(Sweep *sweep, const Shape *shape)
{
    sweep->region->returns_flags |= sweep->has_unread_test && shape->flow == FLOW_RETURN;
    if (shape->flow != FLOW_NEXT || ((shape->reads | shape->writes) & ARITHMETIC_FLAGS))
        sweep->has_unread_test = shape->flow == FLOW_NEXT && !(shape->writes & GENERAL_REGISTERS) &&
                                 !(shape->reads & ARITHMETIC_FLAGS) && !shape->writes_memory;
}

/* In text, the letter e reads as a GS prefix. So a use near nonsense in a gap does not count. */
static void note_gs_use(Sweep *sweep, const Shape *shape, uint64_t address)
{
    enum { NEAR = 256 };
    if (shape->implausible && !sweep->region->unwind) {
        sweep->data_until = address + NEAR;
        if (address < sweep->first_gs_use + NEAR)
            sweep->region->uses_gs = false;
    }
    if (shape->uses_gs && address >= sweep->data_until && !sweep->region->uses_gs) {
        sweep->region->uses_gs = true;
        sweep->first_gs_use = address;
    }
}

static void note_registers(Sweep *sweep, const Shape *shape)
{
    Region *region = sweep->region;
    RegisterSet fresh = shape->reads & GENERAL_REGISTERS & ~(RegisterSet)region->written;
    bool is_on_stack = shape->base == RSP || (shape->base == RBP && sweep->has_frame_pointer);
    bool stores = shape->operation == OP_PUSH ||
                  (shape->operation == OP_MOVE && shape->writes_memory && is_on_stack);
    if (shape->writes & REGISTER_BIT(RBP))
        sweep->has_frame_pointer = shape->operation == OP_MOVE && !shape->has_memory_operand &&
                                   (shape->reads & REGISTER_BIT(RSP));
    region->read_first |= (uint16_t)fresh;
    region->stored_first |= (uint16_t)(stores ? fresh : 0);
    region->written |= (uint16_t)shape->writes;
}

static void note_instruction(Sweep *sweep, const Shape *shape, const uint8_t *bytes,
                             uint64_t address)
{
    uint64_t target = shape_target(shape, bytes, address);
    sweep->region->holds_nonsense |= shape->implausible;
    sweep->region->holds_oddities |= shape->is_odd;
    note_gs_use(sweep, shape, address);
    note_tests(sweep, shape);
    if (shape->writes & REGISTER_BIT(RSP))
        sweep->region->may_leave |= may_switch_stacks(shape);
    if (shape->flow != FLOW_SYSTEM)
        note_registers(sweep, shape);
    if (sweep->inherited_flags)
        note_flag_use(sweep, shape, bytes, target);
    /* In the large code model, an instruction takes its own address to find the offset table. */
    if (shape->base == RIP && !(target == address && sweep->program->trusts_frames))
        note_relative_operand(sweep, shape, target);
    if (!sweep->program->module->position_independent)
        note_absolute_operands(sweep, shape, bytes);
    if (shape->flow == FLOW_NEXT) {
        if (shape->base == RIP || shape->immediate_size >= sizeof(uint32_t))
            note_mention(sweep, shape, bytes, address);
        return;
    }

    note_flow(sweep, shape, target);
    if (shape_is_call(shape) || shape->flow == FLOW_TRAP)
        mark_if_inside(sweep, address + shape->length, MARK_TARGET);
    if (shape_is_call(shape)) {
        sweep->inherited_flags = ARITHMETIC_FLAGS;
        sweep->seen_call = true;
        sweep->last_call = shape->flow == FLOW_CALL ? sweep->links.count - 1 : NO_INDEX;
    }
}

static void note_ending(Sweep *sweep, const Shape *last)
{
    Region *region = sweep->region;
    if (shape_is_call(last) || last->flow == FLOW_TRAP) {
        add_link(sweep, LINK_RESUME, region->end);
        if (last->flow == FLOW_CALL)
            region->last_callee = sweep->links.items[sweep->last_call].target;
    } else if (!shape_is_terminator(last)) {
        add_link(sweep, LINK_FALL, region->end);
    }
}

static void note_landing_pads(Sweep *sweep)
{
    const UnwindEntry *unwind = sweep->region->unwind;
    CallSiteVec sites = {0};
    if (!exceptions_read(sweep->program->module, unwind, &sweep->worker->scratch, &sites, NULL))
        sweep->region->reason = REASON_EXCEPTION_TABLE;
    VEC_EACH (site, &sites)
        if (site->landing_pad && site->range.start < sweep->region->end &&
            site->range.end > sweep->region->start)
            note_jump(sweep, LINK_LANDING_PAD, site->landing_pad);
}

/* Returns the last instruction that is not padding, if there is one. */
static const Shape *sweep_instructions(Sweep *sweep)
{
    Region *region = sweep->region;
    Bytes code = module_bytes_at(sweep->program->module, region->start);
    size_t size = MIN(code.size, region->end - region->start);
    uint8_t *marks = &sweep->program->marks[region->start - sweep->program->span.start];
    const Shape *last = NULL;
    bool stopped = true;
    region->is_padding = true;

    for (size_t offset = 0; offset < size;) {
        const Shape *shape = decode(sweep->decoder, code.data + offset, size - offset);
        if (!shape) {
            region->may_return = region->may_leave = region->holds_nonsense = true;
            region->is_padding = false;
            offset++;
            continue;
        }
        marks[offset] |= MARK_INSTRUCTION;
        if (!shape_is_padding(shape)) {
            marks[offset] |= stopped ? MARK_AFTER_STOP : 0;
            note_instruction(sweep, shape, code.data + offset, region->start + offset);
            stopped = shape_is_terminator(shape) || shape_is_call(shape);
            region->is_padding = false;
            last = shape;
        } else if (shape->operation == OP_BREAKPOINT && !stopped) {
            region->may_leave = true;
        }
        offset += shape->length;
        if (!region->unwind && shape_is_terminator(shape))
            offset += zero_padding_at(sweep->program, region->start + offset);
    }
    return last;
}

void sweep_region(const Program *program, Region *region, Decoder *decoder, SweepWorker *worker)
{
    *region = (Region){.start = region->start,
                       .end = region->end,
                       .unwind = region->unwind,
                       .reason = region->reason};
    Sweep sweep = {.program = program,
                   .region = region,
                   .decoder = decoder,
                   .worker = worker,
                   .inherited_flags = ARITHMETIC_FLAGS,
                   .last_call = NO_INDEX};
    const Shape *last = sweep_instructions(&sweep);
    if (last)
        note_ending(&sweep, last);
    else if (region->unwind)
        add_link(&sweep, LINK_FALL, region->end);
    region->is_padding &= !region->unwind;
    if (region->unwind && region->unwind->exception_table)
        note_landing_pads(&sweep);

    region->links = arena_copy(&worker->kept, sweep.links.items, sweep.links.count, sizeof(Link));
    region->link_count = sweep.links.count;
    arena_reset(&worker->scratch);
}
