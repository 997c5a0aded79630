#include "code/trails.h"

#include "code/imports.h"
#include "x86/accesses.h"
#include "x86/encode.h"

enum { MAX_STEPS = 32 /* of each trail */, MAX_TRAILS = 8 };

/* What holds the address, on one way through the code. */
typedef struct {
    uint64_t address;
    RegisterSet holders;
    RegisterSet cursors; /* that have stepped on from it */
    int32_t slot;        /* below rbp, where unoptimized code keeps a variable; or 0 */
    bool is_compared;    /* the flags say how */
    bool is_far;         /* past a taken branch or a call, so perhaps on a way that never runs */
    uint64_t other;      /* the last other address of code that was met, or 0 */
    RegisterSet other_holders;
    bool is_paired; /* the flags come from subtracting the two */
} Trail;

typedef struct {
    Trail items[MAX_TRAILS];
    uint32_t count;
} Trails;

uint64_t code_named_by(const Program *program, const Shape *shape, const uint8_t *bytes,
                       uint64_t address)
{
    uint64_t named = 0;
    if (shape->base == RIP) {
        named = shape_target(shape, bytes, address);
        if (shape->operation != OP_LOAD_ADDRESS) {
            const Relocation *slot =
                shape->flow == FLOW_NEXT && range_contains(program->offset_table, named)
                    ? module_relocation_at(program->module, named)
                    : NULL;
            named = slot ? slot->value : 0;
        }
    } else if (!program->module->position_independent && shape->flow == FLOW_NEXT) {
        named = (uint64_t)shape_immediate(shape, bytes);
    }
    return named >= program->span.start && named <= program->span.end ? named : 0;
}

static bool holds(const Trail *trail, uint8_t reg)
{
    return reg < REGISTER_COUNT && (trail->holders & REGISTER_BIT(reg));
}

/* 0 unless the memory operand is such a slot. */
static int32_t slot_in(const Shape *shape, const uint8_t *bytes)
{
    return shape->base == RBP && shape->index == NO_REGISTER
               ? (int32_t)MIN(shape_displacement(shape, bytes), 0)
               : 0;
}

static bool is_holder(const Trail *trail, const Shape *shape, const uint8_t *bytes, uint32_t number)
{
    Operand operand = shape->operands[number];
    return operand.kind == OPERAND_MEMORY
               ? trail->slot && trail->slot == slot_in(shape, bytes)
               : operand.kind == OPERAND_REGISTER && holds(trail, operand.reg);
}

/* A small constant is a tag, or a step through the function's own bytes. */
static Use use_of_constant(int64_t constant)
{
    return constant > -POINTER_ALIGNMENT && constant < POINTER_ALIGNMENT ? USE_PRYING
                                                                         : USE_MEASURED;
}

/* A call through a pointer to a member adds it to a vtable's address, on the way for virtual ones.
 */
static Use use_of_sum(const Trail *trail, Use use)
{
    return trail->is_far ? USE_PRYING : use;
}

/* An old address that hone has missed still leads to the function, and does harm only if it is
 * compared with the new one. So a function that the code compares with keeps its address. */
static Use use_by(const Trail *trail, const Shape *shape, const uint8_t *bytes)
{
    if (trail->is_compared && (shape->reads & ARITHMETIC_FLAGS))
        return (shape->condition | 1) == CONDITION_NOT_EQUAL ? USE_PRYING : USE_MEASURED;
    if (shape->has_memory_operand && shape->operation != OP_NOP &&
        (holds(trail, shape->base) || holds(trail, shape->index))) {
        if (shape->operation != OP_LOAD_ADDRESS)
            return USE_PRYING;
        return use_of_sum(trail, shape->index == NO_REGISTER
                                     ? use_of_constant(shape_displacement(shape, bytes))
                                     : USE_MEASURED);
    }
    if ((shape->operation != OP_ADD && shape->operation != OP_SUBTRACT) ||
        !(is_holder(trail, shape, bytes, 0) || is_holder(trail, shape, bytes, 1)))
        return USE_PLAIN;
    if (shape->immediate_size)
        return use_of_sum(trail, use_of_constant(shape_immediate(shape, bytes)));
    return shape->operation == OP_ADD ? use_of_sum(trail, USE_MEASURED) : USE_MEASURED;
}

static void step(Trail *trail, const Shape *shape, const uint8_t *bytes)
{
    Operand to = shape->operands[0];
    bool in_first = is_holder(trail, shape, bytes, 0),
         in_second = is_holder(trail, shape, bytes, 1);
    bool gains = shape->operation == OP_MOVE_IF ? in_first || in_second
                                                : shape->operation == OP_MOVE && in_second;
    if (shape->writes & ARITHMETIC_FLAGS)
        trail->is_compared = shape->operation == OP_COMPARE && (in_first || in_second) &&
                             !(trail->is_far && shape->immediate_size);
    if (gains && to.kind == OPERAND_MEMORY && slot_in(shape, bytes))
        trail->slot = slot_in(shape, bytes);
    else if ((shape->writes & REGISTER_BIT(RBP)) || (shape->writes_memory && in_first))
        trail->slot = 0;
    trail->holders &= ~shape->writes;
    trail->holders |= gains && to.kind == OPERAND_REGISTER ? REGISTER_BIT(to.reg) : 0;
}

static void note_other(Trail *trail, const Shape *shape, const uint8_t *bytes, uint64_t named)
{
    bool is_pair = false;
    for (uint32_t i = 0; i < 2; i++)
        is_pair |= is_holder(trail, shape, bytes, i) &&
                   (named || (trail->other_holders & REGISTER_BIT(shape->operands[!i].reg)));
    bool copies = shape->operation == OP_MOVE && !shape->has_memory_operand &&
                  (shape->reads & trail->other_holders);
    trail->other_holders = named ? 0 : trail->other_holders & ~shape->writes;
    if (copies || (named && (shape->operation == OP_MOVE || shape->operation == OP_LOAD_ADDRESS)))
        trail->other_holders |= shape->writes & GENERAL_REGISTERS;
    trail->other = named ? named : trail->other;
    if (shape->writes & ARITHMETIC_FLAGS)
        trail->is_paired =
            is_pair && (shape->operation == OP_COMPARE || shape->operation == OP_SUBTRACT);
}

/* Code also reaches far tables from a function's address. */
static bool is_near(int64_t distance)
{
    return distance > -PAGE_BYTES && distance < PAGE_BYTES;
}

static void note_cursors(Trail *trail, const Shape *shape, const uint8_t *bytes)
{
    bool adds =
        shape->operation == OP_LOAD_ADDRESS ||
        ((shape->operation == OP_ADD || shape->operation == OP_MOVE) && !shape->has_memory_operand);
    bool steps = adds && (shape->reads & (trail->holders | trail->cursors)) &&
                 is_near(shape_immediate(shape, bytes) + shape_displacement(shape, bytes));
    trail->cursors &= ~shape->writes;
    trail->cursors |= steps ? shape->writes & GENERAL_REGISTERS : 0;
}

/* Whether the instruction accesses memory through one of the pointers, from `least` bytes on. */
static bool accesses_through(const Shape *shape, const uint8_t *bytes, RegisterSet pointers,
                             int32_t least)
{
    Accesses accesses =
        shape->reads & pointers ? instruction_accesses(shape, bytes) : (Accesses){0};
    for (const Access *access = accesses.items; access < accesses.items + accesses.count;
         access++) {
        MemoryOperand memory = access->memory;
        RegisterSet parts =
            REGISTER_BIT(memory.base) | (memory.scale == 1 ? REGISTER_BIT(memory.index) : 0);
        if ((parts & pointers) && memory.displacement >= least && is_near(memory.displacement))
            return true;
    }
    return false;
}

static bool is_accessed_by_import(const Program *program, const Trail *trail, const Shape *shape,
                                  uint64_t target)
{
    const char *name = NULL;
    if (shape->flow == FLOW_NEXT || !target || !(holds(trail, RDI) || holds(trail, RSI)))
        return false;
    const Region *callee = program_entry_at(program, target);
    if (callee)
        name = callee->import;
    else
        import_slot(program->module, target, &name);
    return import_handles_bytes(name);
}

static bool is_warm(const Trail *trail)
{
    return trail->holders || trail->slot || trail->is_compared;
}

static void fork_trail(Trails *trails, Trail trail, uint64_t address)
{
    for (uint32_t i = 0; i < trails->count; i++)
        if (trails->items[i].address == address)
            return;
    trail.address = address;
    trail.is_far = true;
    if (is_warm(&trail) && trails->count < MAX_TRAILS)
        trails->items[trails->count++] = trail;
}

/* Returns whether the call may come back. With -fipa-ra, any register may last through it. */
static bool pass_call(const Program *program, Trails *trails, Trail *trail, uint64_t target)
{
    const Region *callee = program_entry_at(program, target);
    if (callee && !callee->is_stub)
        fork_trail(trails, (Trail){.holders = trail->holders & CALLER_SAVED}, target);
    *trail = (Trail){.address = trail->address,
                     .holders = trail->holders & ~RESULT_REGISTERS,
                     .slot = trail->slot,
                     .is_far = true,
                     .other = trail->other,
                     .other_holders = trail->other_holders & ~CALLER_SAVED};
    return (!callee || callee->may_return) && !program_entry_at(program, trail->address);
}

static void judge(const Program *program, Trail *trail, const Shape *shape, const uint8_t *bytes,
                  AddressFate *fate)
{
    Use use = use_by(trail, shape, bytes);
    fate->use = MAX(fate->use, use);
    /* A function's signature lies in front of it. */
    bool reads =
        accesses_through(shape, bytes, trail->holders, 0) ||
        is_accessed_by_import(program, trail, shape, shape_target(shape, bytes, trail->address));
    fate->is_read_soon |= reads && !trail->is_far;
    fate->may_be_read |=
        reads || accesses_through(shape, bytes, trail->cursors & ~trail->holders, INT32_MIN);
    note_cursors(trail, shape, bytes);
    bool orders = trail->is_paired && (shape->reads & ARITHMETIC_FLAGS) && use == USE_MEASURED;
    note_other(trail, shape, bytes, code_named_by(program, shape, bytes, trail->address));
    if (orders || (trail->is_paired && shape->operation == OP_SUBTRACT))
        fate->other = trail->other;
}

static void follow(const Program *program, Decoder *decoder, Trails *trails, Trail trail,
                   AddressFate *fate)
{
    for (int i = 0; i < MAX_STEPS && (is_warm(&trail) || trail.cursors); i++) {
        Bytes code = module_bytes_at(program->module, trail.address);
        const Shape *shape = decode(decoder, code.data, code.size);
        if (!shape) {
            fate->use = MAX(fate->use, USE_PRYING);
            break;
        }
        judge(program, &trail, shape, code.data, fate);
        uint64_t target = shape_target(shape, code.data, trail.address);
        trail.address = shape->flow == FLOW_JUMP ? target : trail.address + shape->length;
        if (shape_is_call(shape) ? !pass_call(program, trails, &trail, target)
                                 : shape_is_terminator(shape) && shape->flow != FLOW_JUMP)
            break;
        step(&trail, shape, code.data);
        if (shape->flow == FLOW_BRANCH)
            fork_trail(trails, trail, target);
    }
}

AddressFate follow_address(const Program *program, Decoder *decoder, const Shape *shape,
                           uint64_t next)
{
    if (shape->operation == OP_ADD || shape->operation == OP_SUBTRACT)
        return (AddressFate){.use = USE_MEASURED};
    Trail first = {.address = next,
                   .holders = shape->writes & GENERAL_REGISTERS,
                   .is_compared = shape->operation == OP_COMPARE};
    Trails trails = {{first}, 1};
    AddressFate fate = {0};
    for (uint32_t i = 0; i < trails.count; i++)
        follow(program, decoder, &trails, trails.items[i], &fate);
    return fate;
}
