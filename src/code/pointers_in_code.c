/* pointers_in_code.c - finds the instructions that take an address, and sees what becomes of a
 * function's in the instructions that follow. The search goes by the bytes, so that it also finds a
 * `lea` that decoding from the region's start has missed. */
#include "code/function_pointers.h"
#include "code/shape_at.h"
#include "x86/encode.h"

enum {
    LEA_OPCODE = 0x8d,
    ADDRESSING_BITS = 0xc7, /* of a ModRM byte */
    RIP_RELATIVE = 0x05,
    TAIL_BYTES = 6, /* the opcode, that byte and the distance */
    MAX_STEPS = 32, /* of each trail */
    MAX_TRAILS = 8,
};

/* Each is worse than those before it. */
typedef enum {
    USE_PLAIN,    /* called, stored, passed on or hashed */
    USE_PRYING,   /* that one function must keep its address */
    USE_MEASURED, /* it tells of other functions' addresses too */
} Use;

typedef struct {
    uint64_t field; /* of a `lea` that can be changed; else 0 */
    uint64_t target;
    uint8_t use;
} Sighting;

typedef struct {
    VEC(Sighting) sightings;
    Decoder decoder;
    Arena arena;
} Searcher;

typedef struct {
    const Program *program;
    uint64_t offset_table; /* or 0 */
    Searcher searchers[MAX_WORKERS];
} CodeSearch;

/* What holds the address, on one way through the code. */
typedef struct {
    uint64_t address;
    RegisterSet holders;
    int32_t slot;     /* below rbp, where unoptimized code keeps a variable; or 0 */
    bool is_compared; /* the flags say how */
    bool is_far;      /* past a taken branch or a call, so perhaps on a way that never runs */
} Trail;

typedef struct {
    Trail items[MAX_TRAILS];
    uint32_t count;
} Trails;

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
    *trail = (Trail){trail->address, trail->holders & ~RESULT_REGISTERS, trail->slot, false, true};
    return (!callee || callee->may_return) && !program_entry_at(program, trail->address);
}

static Use follow(const Program *program, Decoder *decoder, Trails *trails, Trail trail)
{
    Use worst = USE_PLAIN;
    for (int i = 0; i < MAX_STEPS && is_warm(&trail); i++) {
        Bytes code = module_bytes_at(program->module, trail.address);
        const Shape *shape = decode(decoder, code.data, code.size);
        if (!shape)
            return MAX(worst, USE_PRYING);
        Use use = use_by(&trail, shape, code.data);
        worst = MAX(worst, use);
        uint64_t target = shape_target(shape, code.data, trail.address);
        trail.address = shape->flow == FLOW_JUMP ? target : trail.address + shape->length;
        if (shape_is_call(shape) ? !pass_call(program, trails, &trail, target)
                                 : shape_is_terminator(shape) && shape->flow != FLOW_JUMP)
            break;
        step(&trail, shape, code.data);
        if (shape->flow == FLOW_BRANCH)
            fork_trail(trails, trail, target);
    }
    return worst;
}

/* The instruction has the address as its result, or reads it from a slot. */
static Use use_from(const Program *program, Decoder *decoder, const Shape *shape, uint64_t next)
{
    if (shape->operation == OP_ADD || shape->operation == OP_SUBTRACT)
        return USE_MEASURED;
    Trail first = {next, shape->writes & GENERAL_REGISTERS, 0, shape->operation == OP_COMPARE,
                   false};
    Trails trails = {{first}, 1};
    Use worst = USE_PLAIN;
    for (uint32_t i = 0; i < trails.count; i++) {
        Use use = follow(program, decoder, &trails, trails.items[i]);
        worst = MAX(worst, use);
    }
    return worst;
}

/* The instruction with a 64-bit operand that has this opcode, if it is known to be one. */
static const Shape *shape_around(const Program *program, Decoder *decoder, const Region *region,
                                 uint64_t opcode)
{
    if (!(program_marks(program, opcode - 1) & MARK_INSTRUCTION) ||
        (region->reason && !region->unwind))
        return NULL;
    const Shape *shape = shape_at(program->module, decoder, opcode - 1);
    return shape && shape->base == RIP && shape->length == 1 + TAIL_BYTES &&
                   shape->operands[0].size == WORD_BYTES
               ? shape
               : NULL;
}

static Sighting sight_lea(const Program *program, Decoder *decoder, const Region *region,
                          uint64_t opcode, uint64_t target)
{
    uint64_t next = opcode + TAIL_BYTES;
    Sighting sighting = {0, target, USE_PRYING};
    const Shape *shape = range_contains(program->span, target)
                             ? shape_around(program, decoder, region, opcode)
                             : NULL;
    if (!shape)
        return sighting;
    if (starts_known_function(program, target)) {
        sighting.use = (uint8_t)use_from(program, decoder, shape, next);
        sighting.field = program_has_marks(program, (AddressRange){opcode - 1, next}, MARK_READ)
                             ? 0
                             : next - sizeof(int32_t);
    } else if (target == opcode - 1) {
        /* The large code model starts from here, and reaches each function by a constant. */
        sighting.use = USE_MEASURED;
    }
    /* A function's own start may be the base of its jump table. */
    if (target == region->start && target != opcode - 1 && region->has_indirect_jump)
        sighting.use = USE_PRYING;
    if (!sighting.field)
        sighting.use = MAX(sighting.use, USE_PRYING);
    return sighting;
}

/* A library takes an exported function's address from its GOT. */
static Sighting sight_load(const Program *program, Decoder *decoder, const Region *region,
                           uint64_t opcode, uint64_t slot)
{
    const Shape *shape = shape_around(program, decoder, region, opcode);
    const Relocation *relocation = shape ? module_relocation_at(program->module, slot) : NULL;
    if (!relocation || !starts_known_function(program, relocation->value))
        return (Sighting){0};
    return (Sighting){0, relocation->value,
                      (uint8_t)use_from(program, decoder, shape, opcode + TAIL_BYTES)};
}

static void search_region(void *context, uint32_t worker, uint32_t number)
{
    /* lea, and what reads a whole word: mov, add, sub, and cmp either way round. */
    static const bool is_wanted[256] = {[LEA_OPCODE] = true, [0x8b] = true, [0x03] = true,
                                        [0x2b] = true,       [0x39] = true, [0x3b] = true};
    CodeSearch *search = context;
    const Program *program = search->program;
    Searcher *searcher = &search->searchers[worker];
    const Region *region = &program->regions.items[number];
    Bytes code = module_bytes_at(program->module, region->start);
    size_t size = MIN(region->end - region->start, code.size - MIN(code.size, TAIL_BYTES - 1));
    for (size_t offset = 0; offset < size; offset++) {
        const uint8_t *bytes = code.data + offset;
        if (!((bytes[1] & ADDRESSING_BITS) == RIP_RELATIVE && is_wanted[bytes[0]]))
            continue;
        uint64_t opcode = region->start + offset;
        uint64_t target = opcode + TAIL_BYTES + (uint64_t)signed_field(bytes + 2, sizeof(int32_t));
        Sighting sighting = (bytes[0] == LEA_OPCODE ? sight_lea : sight_load)(
            program, &searcher->decoder, region, opcode, target);
        /* From there, constants reach any function. Start-up code names a neighbour's end. */
        if (bytes[0] == LEA_OPCODE && target && target == search->offset_table && region->unwind)
            sighting.use = USE_MEASURED;
        if (sighting.field || sighting.use)
            vec_push(&searcher->arena, &searcher->sightings, sighting);
    }
}

static uint64_t offset_table_of(const Module *module)
{
    const Elf64_Shdr *section = module_section(module, ".got.plt");
    return section ? section->sh_addr : module_dynamic_value(module, DT_PLTGOT);
}

void find_pointers_in_code(FunctionPointers *pointers)
{
    CodeSearch search = {.program = pointers->program,
                         .offset_table = offset_table_of(pointers->program->module)};
    parallel_for(pointers->program->regions.count, search_region, &search);
    for (Searcher *each = search.searchers; each < search.searchers + MAX_WORKERS; each++) {
        VEC_EACH (sighting, &each->sightings) {
            pointers->has_layout_in_mind |= sighting->use == USE_MEASURED;
            if (sighting->use == USE_PLAIN)
                note_pointer_field(pointers, sighting->field, sighting->target, true);
            else
                keep_address(pointers, sighting->target);
            vec_push(pointers->arena, &pointers->bases, sighting->target);
        }
        decoder_free(&each->decoder);
        arena_free(&each->arena);
    }
}
