/* bounds.c - the backward search for an index's upper bound. It walks each path to the use until
 * it meets a mask, or a comparison whose branch the path obeys. */
#include "code/constants.h"

enum { HALF_WORD = 4, MAX_STEPS = 400, LARGEST_USEFUL = 1 << 16 };

/* The low `size` bytes of a register, or the memory that an instruction names. */
typedef struct {
    const Instruction *memory;
    uint8_t reg, size;
} Value;

typedef struct {
    Value index;
    Bound by_width;
    Value compared; /* known to be below `limit`, unless that is 0 */
    uint64_t limit;
    int condition; /* that held after a comparison not yet met, or -1 */
} Path;

typedef struct {
    Search *search;
    int steps_left;
} Walk;

static const Bound UNBOUNDED = {0, false};

static Value value_of(const Instruction *instruction, int which)
{
    Operand operand = instruction->shape->operands[which];
    return (Value){operand.kind == OPERAND_MEMORY ? instruction : NULL, operand.reg, operand.size};
}

static bool same_place(Value a, Value b)
{
    if (!a.memory || !b.memory)
        return !a.memory && !b.memory && a.reg == b.reg && a.reg != NO_REGISTER;
    const Shape *x = a.memory->shape, *y = b.memory->shape;
    return x->base == y->base && x->index == y->index && x->scale == y->scale &&
           x->segment == y->segment &&
           (x->base == RIP
                ? a.memory->target == b.memory->target
                : shape_displacement(x, a.memory->bytes) == shape_displacement(y, b.memory->bytes));
}

/* The stack and the rest of memory are taken to be apart; any other two pointers may meet. */
static bool may_overwrite(const Instruction *store, Value value)
{
    const Shape *x = store->shape, *y = value.memory->shape;
    if (x->base != y->base || x->index != y->index || x->scale != y->scale ||
        x->segment != y->segment)
        return (x->base == RSP) == (y->base == RSP);
    int64_t distance = x->base == RIP ? (int64_t)(store->target - value.memory->target)
                                      : shape_displacement(x, store->bytes) -
                                            shape_displacement(y, value.memory->bytes);
    return distance < value.size && -distance < shape_memory_size(x);
}

static bool changes(const Instruction *instruction, Value value)
{
    const Shape *shape = instruction->shape;
    RegisterSet writes = shape->writes | (shape_is_call(shape) ? CALLER_SAVED : 0);
    if (!value.memory)
        return value.reg < REGISTER_COUNT && (writes & REGISTER_BIT(value.reg));
    const Shape *address = value.memory->shape;
    RegisterSet parts = REGISTER_BIT(address->base) | REGISTER_BIT(address->index);
    return shape_is_call(shape) || (writes & parts & GENERAL_REGISTERS) ||
           (shape->writes_memory && may_overwrite(instruction, value));
}

static bool copies_into(const Instruction *instruction, Value value)
{
    const Shape *shape = instruction->shape;
    return (shape->operation == OP_MOVE || shape->operation == OP_ZERO_EXTEND) &&
           same_place(value_of(instruction, 0), value) &&
           shape->operands[0].size >= MIN(value.size, HALF_WORD) &&
           (shape->operands[1].kind == OPERAND_REGISTER ||
            shape->operands[1].kind == OPERAND_MEMORY);
}

/* A value that turns out to have a useful bound is not negative. */
static bool extends_small_index(const Instruction *instruction, Value value)
{
    const Shape *shape = instruction->shape;
    return shape->operation == OP_SIGN_EXTEND && same_place(value_of(instruction, 0), value) &&
           operand_is_register(shape->operands[0], HALF_WORD) &&
           operand_is_register(shape->operands[1], HALF_WORD);
}

static Value source_of_copy(const Instruction *instruction, Value value)
{
    Value source = value_of(instruction, 1);
    source.size = MIN(source.size, value.size);
    return source;
}

static Bound narrower(Bound known, uint64_t count)
{
    bool improves = count && count <= LARGEST_USEFUL && (!known.count || count < known.count);
    return improves ? (Bound){count, false} : known;
}

static Bound bound_from_definition(const Instruction *instruction, const Path *path)
{
    const Shape *shape = instruction->shape;
    if (!same_place(value_of(instruction, 0), path->index) ||
        shape->operands[0].size < MIN(path->index.size, HALF_WORD))
        return path->by_width;
    if (shape->operation == OP_CLEAR)
        return narrower(path->by_width, 1);
    if (shape->operands[1].kind != OPERAND_IMMEDIATE || !shape->immediate_size)
        return path->by_width;
    uint64_t immediate = shape_unsigned_immediate(shape, instruction->bytes);
    uint64_t bits = (uint64_t)8 * shape->operands[0].size;
    if (shape->operation == OP_AND || shape->operation == OP_MOVE)
        return narrower(path->by_width, immediate + 1);
    if (shape->operation == OP_SHIFT_RIGHT && immediate > 0 && immediate < bits)
        return narrower(path->by_width, (uint64_t)1 << (bits - immediate));
    return path->by_width;
}

static void note_comparison(Path *path, const Instruction *instruction)
{
    const Shape *shape = instruction->shape;
    if (shape->operation == OP_COMPARE && shape->operands[1].kind == OPERAND_IMMEDIATE) {
        path->compared = value_of(instruction, 0);
        path->limit = shape_unsigned_immediate(shape, instruction->bytes) +
                      (path->condition == CONDITION_BELOW_OR_EQUAL);
    }
    path->condition = -1;
}

/* Steps back over one instruction. True when the path has its answer. */
static bool step(Path *path, const Instruction *instruction, Bound *answer)
{
    if (path->limit && changes(instruction, path->compared)) {
        if (copies_into(instruction, path->compared))
            path->compared = source_of_copy(instruction, path->compared);
        else
            path->limit = 0;
    }
    if (copies_into(instruction, path->index) || extends_small_index(instruction, path->index)) {
        path->index = source_of_copy(instruction, path->index);
        if (path->index.size == 1)
            path->by_width = narrower(path->by_width, UINT8_MAX + 1);
    } else if (changes(instruction, path->index)) {
        *answer = bound_from_definition(instruction, path);
        return true;
    }
    if (path->condition >= 0 &&
        ((instruction->shape->writes & ARITHMETIC_FLAGS) || shape_is_call(instruction->shape)))
        note_comparison(path, instruction);

    *answer = (Bound){path->limit, true};
    return path->limit && path->limit <= LARGEST_USEFUL &&
           same_place(path->compared, path->index) &&
           path->compared.size >= MIN(path->index.size, HALF_WORD);
}

static Path cross_edge(const Function *function, Path path, const Predecessor *predecessor)
{
    const Block *from = function_block(function, predecessor->from);
    if (from->end != END_BRANCH || block_last(from)->shape->flow != FLOW_BRANCH)
        return path;
    int held = block_last(from)->shape->condition ^ (predecessor->edge != from->first_edge);
    if (held == CONDITION_BELOW || held == CONDITION_BELOW_OR_EQUAL)
        path.condition = held;
    return path;
}

/* NOLINTNEXTLINE(misc-no-recursion): each level uses up one of MAX_STEPS. */
static Bound walk_back(Walk *walk, Point point, Path path)
{
    const Function *function = walk->search->function;
    const Block *block = function_block(function, point.block);
    Bound bound = UNBOUNDED;
    for (; point.position > 0 && walk->steps_left > 0; walk->steps_left--)
        if (step(&path, &block->instructions[--point.position], &bound))
            return bound;
    if (walk->steps_left-- <= 0 || point.block == BLOCK_ENTRY || block->is_landing_pad)
        return path.by_width;

    bound = UNBOUNDED;
    EACH_PREDECESSOR (predecessor, &walk->search->predecessors, point.block) {
        Point end = {predecessor->from,
                     function_block(function, predecessor->from)->instruction_count};
        Bound other = walk_back(walk, end, cross_edge(function, path, predecessor));
        if (!other.count || (path.by_width.count && other.count > path.by_width.count))
            return path.by_width;
        if (other.count > bound.count || (other.count == bound.count && other.is_exact))
            bound = other;
    }
    return bound;
}

Bound search_bound(Search *search, Point point, Register reg)
{
    Walk walk = {search, MAX_STEPS};
    Path path = {.index = {NULL, (uint8_t)reg, sizeof(uint64_t)}, .condition = -1};
    return walk_back(&walk, point, path);
}
