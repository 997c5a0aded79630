/* moves_to_branches.c - a conditional move waits for its condition and both its values, and a
 * branch that is predicted waits for nothing. Where the condition nearly always goes one way, a
 * branch leads to a copy of the code in which the moves are decided. The rare way keeps them. */
#include "passes/selection.h"
#include "profile/counts.h"
#include "x86/meaning.h"
#include "x86/renaming.h"

enum { MIN_HEAT = 20, MIN_RUNS_PER_SURPRISE = 200, MAX_GROUP = 8 };

/* The instructions from one move to the last that tests the same condition, or its opposite. */
typedef struct {
    BlockId block;
    uint32_t start, end;
    uint8_t usual;  /* the condition that nearly always holds */
    uint64_t count; /* of the block's runs, those in which it does not */
} Group;

static bool is_in_group(const Group *group, const Shape *shape)
{
    return shape->operation == OP_MOVE_IF && shape->condition / 2 == group->usual / 2;
}

static bool can_be_in_both_ways(const Instruction *instruction, const Instruction *first)
{
    const Shape *shape = instruction->shape;
    return meaning_of(shape, instruction->bytes).deed >= DOES_COMPUTE &&
           !(shape->writes & (ARITHMETIC_FLAGS | REGISTER_BIT(RSP))) &&
           instruction->reference <= REFERENCE_ORIGINAL &&
           unwinds_alike(instruction->frame, first->frame);
}

static bool find_group(const PassRun *run, Group *group)
{
    const Block *block = function_block(run->function, group->block);
    const Instruction *first = &block->instructions[group->start];
    uint32_t index = vec_count_below(&run->profile->moves, first->origin);
    if (index == run->profile->moves.count)
        return false;
    const ProfileMove *move = &run->profile->moves.items[index];
    uint64_t runs = count_sum(move->kept, move->moved), surprises = MIN(move->kept, move->moved);
    if (move->address != first->origin || runs / MIN_RUNS_PER_SURPRISE <= surprises)
        return false;
    group->usual = first->shape->condition ^ (move->kept > move->moved);
    group->count = scaled_count(block->count, surprises, runs);
    for (uint32_t i = group->start; i < MIN(block->instruction_count, group->start + MAX_GROUP) &&
                                    can_be_in_both_ways(&block->instructions[i], first);
         i++)
        group->end = is_in_group(group, block->instructions[i].shape) ? i + 1 : group->end;
    return group->end > group->start;
}

/* A move that does not move still reads its memory, which may fault or be a device's, and a 32-bit
 * one still clears the upper half. False if there is no register to read into. */
static bool add_decided(Snippet *snippet, const Instruction *move, bool moves, RegisterSet live)
{
    Function *function = snippet->function;
    Operand to = move->shape->operands[0];
    Encoding plain = encode_unconditional(move->shape, move->bytes);
    if (!moves && move->shape->has_memory_operand) {
        RegisterSet spare = spare_registers(function, move->frame, live);
        if (!spare)
            return false;
        plain = encode_with_register(decode(function->decoder, plain.bytes, plain.length),
                                     plain.bytes, 0, (Register)__builtin_ctz(spare));
        if (!plain.length)
            return false;
    }
    if (moves || move->shape->has_memory_operand)
        snippet_add_reference(snippet, plain, move->reference, move->target);
    if (!moves && to.size == CLEARING_WRITE_BYTES)
        snippet_add(snippet, encode_extend(to.reg, to.reg, to.size, false));
    return true;
}

/* `live` has what is live before each of the block's instructions, and at its end. */
static bool write_usual_way(const Group *group, const RegisterSet *live, Snippet *snippet)
{
    const Block *block = function_block(snippet->function, group->block);
    for (uint32_t i = group->start; i < group->end; i++) {
        const Instruction *instruction = &block->instructions[i];
        snippet->frame = instruction->frame;
        if (!is_in_group(group, instruction->shape))
            vec_push(snippet->function->arena, &snippet->instructions, *instruction);
        else if (!add_decided(snippet, instruction, instruction->shape->condition == group->usual,
                              live[i] | live[i + 1]))
            return false;
    }
    return true;
}

/* Returns the block with all that comes after the group. */
static BlockId branch_around(Function *function, const Group *group, const Snippet *usual_way)
{
    BlockId rest = function_split_block(function, group->block, group->end);
    BlockId rare = function_split_block(function, group->block, group->start);
    uint64_t usual_count = function_block(function, rare)->count - group->count;
    BlockId usual = function_copy_block(function, rare, usual_count);
    block_splice(function_block(function, usual), 0, group->end - group->start, usual_way);

    /* Their counts are no longer those of the profile. */
    Block *kept = function_block(function, rare);
    for (uint32_t i = 0; i < kept->instruction_count; i++)
        if (is_in_group(group, kept->instructions[i].shape))
            kept->instructions[i].origin = 0;

    Snippet test = snippet_at(function, kept->frame);
    snippet_add(&test, encode_branch(group->usual ^ 1, false, 0));
    block_end_with_branch(function, group->block, &test, (Edge){rare, group->count},
                          (Edge){usual, usual_count});
    return rest;
}

/* A table's load stays in one block with its jump. */
static void convert_block(PassRun *run, BlockId id)
{
    Function *function = run->function;
    const RegisterSet *live = live_throughout(&run->liveness, function_block(function, id));
    for (uint32_t i = 0; i < function_block(function, id)->instruction_count;) {
        const Instruction *instruction = &function_block(function, id)->instructions[i];
        Group group = {.block = id, .start = i++};
        Snippet usual_way = snippet_at(function, instruction->frame);
        if (instruction->reference == REFERENCE_TABLE_SHIFT)
            return;
        if (instruction->shape->operation != OP_MOVE_IF || !find_group(run, &group) ||
            !write_usual_way(&group, live, &usual_way))
            continue;
        pass_changed(run, function_block(function, id)->count);
        function->unsure |= GENERAL_REGISTERS & ~REGISTER_BIT(RSP);
        id = branch_around(function, &group, &usual_way);
        live += group.end;
        i = 0;
    }
}

static void moves_to_branches(PassRun *run)
{
    uint32_t count = run->profile->moves.count ? run->function->blocks.count : 0;
    for (BlockId id = 0; id < count; id++)
        if (heat_of(run, function_block(run->function, id)->count) >= MIN_HEAT) {
            pass_provide(run, LIVENESS);
            convert_block(run, id);
        }
}

const Pass MOVES_TO_BRANCHES = {"moves-to-branches",
                                "branches where a conditional move nearly always goes one way",
                                LIVENESS, 0, moves_to_branches};
