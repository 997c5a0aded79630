/* branches_to_moves.c - a hot branch that goes both ways about as often may well be mispredicted.
 * If it only leads round a few instructions that work on registers, they all run instead. */
#include "passes/selection.h"
#include "profile/counts.h"
#include "x86/meaning.h"

enum { MIN_HEAT = 20, MAX_IMBALANCE = 3, MAX_NEW_INSTRUCTIONS = 10, MAX_SEARCHED_BLOCKS = 32 };

static bool is_hot_and_even(const PassRun *run, const Block *block)
{
    if (block->end != END_BRANCH || block_last(block)->shape->flow != FLOW_BRANCH)
        return false;
    uint64_t taken = block_edge(run->function, block, EDGE_TAKEN)->count;
    uint64_t other = block_edge(run->function, block, EDGE_NOT_TAKEN)->count;
    return heat_of(run, block->count) >= MIN_HEAT &&
           MIN(taken, other) > MAX(taken, other) / MAX_IMBALANCE;
}

/* It cannot fault, and writes one register that it names. */
static bool is_harmless(const Instruction *instruction)
{
    const Shape *shape = instruction->shape;
    Meaning meaning = meaning_of(shape, instruction->bytes);
    return meaning.deed > DOES_COMPUTE && !shape->access_count &&
           instruction->reference == REFERENCE_NONE &&
           operand_is_register(meaning.to,
                               shape->operation == OP_CLEAR ? CLEARING_WRITE_BYTES : 1) &&
           meaning.to.reg != RSP &&
           (shape->writes & GENERAL_REGISTERS) == REGISTER_BIT(meaning.to.reg);
}

static bool read_arm(const Function *function, const Block *block, FrameState frame, Arm *arm)
{
    if (block->end != END_FALL && block->end != END_JUMP)
        return false;
    for (uint32_t i = 0; i < block->instruction_count - (block->end == END_JUMP); i++) {
        const Instruction *instruction = &block->instructions[i];
        if (!instruction_is_copied(function, instruction))
            continue;
        if (arm->count == MAX_ARM_INSTRUCTIONS || !is_harmless(instruction) ||
            !unwinds_alike(instruction->frame, frame))
            return false;
        arm->instructions[arm->count++] = *instruction;
        arm->reads |= instruction->shape->reads & ~(arm->writes & GENERAL_REGISTERS);
        arm->writes |= instruction->shape->writes;
    }
    return true;
}

/* The edge that leaves the arm, which is `edge` itself if its target cannot be one. */
static Edge follow_arm(PassRun *run, const Block *head, Edge edge, Arm *arm)
{
    const Function *function = run->function;
    const Block *block = function_block(function, edge.to);
    if (!block_is_root(function, edge.to) &&
        read_arm(function, block, block_last(head)->frame, arm)) {
        pass_provide(run, PREDECESSORS);
        if (run->predecessors.first[edge.to + 1] - run->predecessors.first[edge.to] == 1)
            return *block_edge(function, block, 0);
    }
    *arm = (Arm){0};
    return edge;
}

/* The last instruction of the block that may change the register, or NULL. */
static const Instruction *last_writer(const Block *block, Register reg)
{
    for (uint32_t i = block->instruction_count; i-- > 0;) {
        const Shape *shape = block->instructions[i].shape;
        if ((shape->writes & REGISTER_BIT(reg)) || shape_does_anything(shape))
            return &block->instructions[i];
    }
    return NULL;
}

static bool is_narrow_after(const PassRun *run, BlockId id, Register reg)
{
    BlockId found[MAX_SEARCHED_BLOCKS] = {id};
    for (uint32_t next = 0, count = 1; next < count; next++) {
        const Instruction *writer = last_writer(function_block(run->function, found[next]), reg);
        if (writer ? !writes_narrowly(writer, reg) : block_is_root(run->function, found[next]))
            return false;
        EACH_PREDECESSOR (source, &run->predecessors, found[next]) {
            if (writer || indexes_contain(found, count, source->from))
                continue;
            if (count == MAX_SEARCHED_BLOCKS)
                return false;
            found[count++] = source->from;
        }
    }
    return true;
}

static void add_facts(PassRun *run, BlockId id, BlockId join, Fork *fork)
{
    pass_provide(run, PREDECESSORS | LIVENESS);
    fork->live = run->liveness.at_start[join];
    for (uint32_t way = 0; way < COUNT(fork->arms); way++) {
        Arm *arm = &fork->arms[way];
        arm->condition = block_last(fork->head)->shape->condition ^ (way == EDGE_NOT_TAKEN);
        arm->live = run->liveness.at_start[block_edge(run->function, fork->head, way)->to];
    }
    RegisterSet written = (fork->arms[0].writes | fork->arms[1].writes) & GENERAL_REGISTERS;
    for (; written; written &= written - 1) {
        Register reg = (Register)__builtin_ctz(written);
        fork->narrow |= is_narrow_after(run, id, reg) ? REGISTER_BIT(reg) : 0;
    }
}

/* The analyses stay true enough for the next branch: the new code has the old code's results, and
 * changes nothing else but dead registers. */
static void convert(PassRun *run, BlockId id)
{
    Function *function = run->function;
    Block *head = function_block(function, id);
    Fork fork = {.head = head};
    Edge ends[COUNT(fork.arms)];
    for (uint32_t way = 0; way < COUNT(ends); way++)
        ends[way] = follow_arm(run, head, *block_edge(function, head, way), &fork.arms[way]);
    if (ends[0].to != ends[1].to || fork.arms[0].count + fork.arms[1].count == 0)
        return;
    add_facts(run, id, ends[0].to, &fork);
    Selection selection;
    if (!write_selection(run, &fork, &selection) ||
        selection.code.instructions.count > MAX_NEW_INSTRUCTIONS)
        return;
    block_splice(head, head->instruction_count - selection.replaced, selection.replaced,
                 &selection.code);
    block_set_end(function, id, END_FALL, 1);
    *block_edge(function, head, 0) = (Edge){ends[0].to, count_sum(ends[0].count, ends[1].count)};
    function->unsure |= GENERAL_REGISTERS & ~REGISTER_BIT(RSP);
    pass_changed(run, head->count);
}

static void branches_to_moves(PassRun *run)
{
    for (BlockId id = 0; id < run->function->blocks.count; id++)
        if (is_hot_and_even(run, function_block(run->function, id)))
            convert(run, id);
}

const Pass BRANCHES_TO_MOVES = {"branches-to-moves",
                                "runs both short arms of a branch that goes both ways",
                                PREDECESSORS | LIVENESS, 0, branches_to_moves};
