#include "code/stack.h"

#include "x86/encode.h"

const uint8_t DWARF_NUMBERS[REGISTER_COUNT] = {0, 2, 1,  3,  7,  6,  4,  5,
                                               8, 9, 10, 11, 12, 13, 14, 15};

bool addresses_stack(const Instruction *instruction, int32_t *offset)
{
    const Shape *shape = instruction->shape;
    *offset = (int32_t)shape_displacement(shape, instruction->bytes);
    return shape->has_memory_operand && shape->base == RSP && shape->index == NO_REGISTER &&
           !shape->segment && !shape->narrow_address;
}

bool stack_growth(const Instruction *instruction, int32_t *bytes)
{
    enum { OPERAND_SIZE_PREFIX = 0x66 };
    const Shape *shape = instruction->shape;
    Operand to = shape->operands[0];
    *bytes = 0;
    if (!(shape->writes & REGISTER_BIT(RSP)) || shape_is_call(shape))
        return true;
    if (shape->operation == OP_PUSH || shape->operation == OP_POP) {
        *bytes = shape->operation == OP_PUSH ? WORD_BYTES : -WORD_BYTES;
        return instruction->bytes[0] != OPERAND_SIZE_PREFIX && to.reg != RSP;
    }
    int32_t added = (int32_t)shape_immediate(shape, instruction->bytes);
    bool adds = shape->operation == OP_LOAD_ADDRESS
                    ? addresses_stack(instruction, &added)
                    : (shape->operation == OP_ADD || shape->operation == OP_SUBTRACT) &&
                          shape->operands[1].kind == OPERAND_IMMEDIATE;
    if (!adds || to.size != WORD_BYTES || added == INT32_MIN)
        return false;
    *bytes = shape->operation == OP_SUBTRACT ? added : -added;
    return true;
}

int32_t frame_depth(const Function *function, FrameState frame)
{
    const FrameRow *row = &function->rows.items[frame.row];
    bool is_plain = !row->cfa_expression && row->cfa_register == DWARF_RSP &&
                    row->kinds[DWARF_RETURN_ADDRESS] == RULE_OFFSET &&
                    row->values[DWARF_RETURN_ADDRESS] == -WORD_BYTES;
    return is_plain ? (int32_t)((uint32_t)row->cfa_offset + frame.stack_shift) : 0;
}

/* What holds on every path to a place. */
typedef struct {
    int64_t depth;                 /* or 0 */
    int32_t slots[REGISTER_COUNT]; /* where the caller's value is, from its rsp; or 0 */
    RegisterSet intact;            /* registers that have the caller's value */
    RegisterSet doubtful;          /* saved or restored in a way that is not followed */
} Saves;

static bool agrees_with_rules(const Function *function, const Saves *saves, FrameState frame)
{
    const FrameRow *row = &function->rows.items[frame.row];
    int32_t depth = frame_depth(function, frame);
    if (!depth || !saves->depth)
        return true;
    for (RegisterSet rest = CALLEE_SAVED & ~saves->doubtful; rest; rest &= rest - 1) {
        Register reg = (Register)__builtin_ctz(rest);
        uint8_t rule = row->kinds[DWARF_NUMBERS[reg]];
        if (rule == RULE_OFFSET ? row->values[DWARF_NUMBERS[reg]] != saves->slots[reg]
                                : (rule == RULE_UNSPECIFIED || rule == RULE_SAME_VALUE) &&
                                      !(saves->intact & REGISTER_BIT(reg)))
            return false;
    }
    return depth == saves->depth;
}

/* The slot that a push, pop or move uses for a whole register, which is `reg`; or 0. */
static int32_t slot_of(const Saves *saves, const Instruction *instruction, Register *reg)
{
    const Shape *shape = instruction->shape;
    int32_t offset = shape->operation == OP_PUSH ? -WORD_BYTES : 0;
    bool moves = shape->operation == OP_MOVE && addresses_stack(instruction, &offset);
    Operand operand = shape->operands[moves && shape->writes_memory];
    *reg = operand.reg;
    return (moves || shape->operation == OP_PUSH || shape->operation == OP_POP) &&
                   operand_is_register(operand, WORD_BYTES)
               ? (int32_t)(offset - saves->depth)
               : 0;
}

static void follow(const Function *function, Saves *saves, const Instruction *instruction)
{
    const Shape *shape = instruction->shape;
    Register reg = NO_REGISTER;
    if (!saves->depth) {
        saves->depth = frame_depth(function, instruction->frame);
        saves->doubtful = CALLEE_SAVED;
    }
    int32_t slot = saves->depth ? slot_of(saves, instruction, &reg) : 0, growth;
    bool stores = shape->operation == OP_PUSH || shape->writes_memory;
    saves->intact &= ~shape->writes;
    if (slot && stores && (saves->intact & REGISTER_BIT(reg)) &&
        (!saves->slots[reg] || saves->slots[reg] < -saves->depth))
        saves->slots[reg] = slot;
    else if (slot && !stores && saves->slots[reg] == slot)
        saves->intact |= REGISTER_BIT(reg);
    saves->depth = saves->depth && stack_growth(instruction, &growth) ? saves->depth + growth : 0;
}

/* Returns whether `into` has changed. */
static bool meet(Saves *into, const Saves *other)
{
    Saves before = *into;
    into->intact &= other->intact;
    into->doubtful |= other->doubtful | (other->depth ? 0 : CALLEE_SAVED);
    for (Register reg = 0; reg < REGISTER_COUNT; reg++)
        into->slots[reg] = into->slots[reg] == other->slots[reg] ? into->slots[reg] : 0;
    return memcmp(into, &before, sizeof before) != 0;
}

typedef struct {
    const Function *function;
    Saves *at_start;
    bool *is_reached;
    IndexVec pending;
} Checker;

static bool arrive(Checker *checker, BlockId id, const Saves *saves)
{
    const Function *function = checker->function;
    bool is_new = !checker->is_reached[id];
    if (is_new)
        checker->at_start[id] = *saves;
    if (is_new || meet(&checker->at_start[id], saves))
        vec_push(function->arena, &checker->pending, id);
    checker->is_reached[id] = true;
    return agrees_with_rules(function, saves, function_block(function, id)->frame);
}

static bool check_block(Checker *checker, BlockId id)
{
    const Function *function = checker->function;
    const Block *block = function_block(function, id);
    Saves saves = checker->at_start[id];
    bool ok = true;
    for (uint32_t i = 0; i < block->instruction_count; i++) {
        ok &= agrees_with_rules(function, &saves, block->instructions[i].frame);
        follow(function, &saves, &block->instructions[i]);
    }
    EACH_SUCCESSOR (edge, function, block)
        ok &= arrive(checker, edge->to, &saves);
    BlockId pad = block_landing_pad(function, block);
    if (pad == NO_INDEX)
        return ok;
    if (saves.depth) /* The unwinder drops the call's arguments. */
        saves.depth -= function->rows.items[block_last(block)->frame.row].arguments_size;
    return arrive(checker, pad, &saves) && ok;
}

BlockId find_frame_fault(const Function *function)
{
    uint32_t count = function->blocks.count;
    Checker checker = {function,
                       arena_reserve(function->arena, count, sizeof(Saves)),
                       arena_array(function->arena, bool, count),
                       {0}};
    if (!arrive(&checker, BLOCK_ENTRY, &(Saves){.depth = WORD_BYTES, .intact = CALLEE_SAVED}))
        return BLOCK_ENTRY;
    while (checker.pending.count) {
        BlockId id = vec_pop(&checker.pending);
        if (!check_block(&checker, id))
            return id;
    }
    return NO_INDEX;
}
