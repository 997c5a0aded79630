#include "weave/spots.h"

#include "passes/counter_code.h"
#include "weave/arguments.h"
#include "weave/routines.h"
#include "x86/accesses.h"

enum { MAX_MOVE = 8 };

/* A signal handler can read any register. It sees all of them at a trap. At a fault it sees those
 * that are still needed, and those that were set and never read: only it can be their reader. */
void find_live_sets(const Liveness *liveness, const Block *block, RegisterSet *live)
{
    uint32_t count = block->instruction_count;
    live[count] = live_at_end(liveness, block);
    for (uint32_t i = count; i-- > 0;) {
        const Shape *shape = block->instructions[i].shape;
        bool traps = shape->flow == FLOW_TRAP || shape->operation == OP_BREAKPOINT;
        live[i] = live_before(liveness, &block->instructions[i], live[i + 1]) |
                  (traps ? ARITHMETIC_FLAGS : 0);
    }
    RegisterSet unread = 0;
    for (uint32_t i = 0; i < count; i++) {
        const Shape *shape = block->instructions[i].shape;
        live[i] |= unread;
        unread = (unread & ~shape->reads) | (shape->writes & GENERAL_REGISTERS);
    }
}

static bool is_movable(const Placed *placed)
{
    const Insertion *insertion = placed->insertion;
    if (placed->repeats || (insertion->action != ACTION_COUNT && insertion->action != ACTION_CALL))
        return false;
    for (uint32_t i = 0; i < insertion->argument_count; i++)
        if (!argument_is_steady(&insertion->arguments[i]))
            return false;
    return true;
}

static bool changes_flags(const Placed *placed)
{
    return placed->insertion->action == ACTION_COUNT ||
           (placed->insertion->call.routine->clobbers & ARITHMETIC_FLAGS);
}

/* No routine can tell whether this has run, and it does not fault. */
static bool is_quiet(const Instruction *instruction)
{
    const Shape *shape = instruction->shape;
    for (const Access *access = shape->accesses; access < shape->accesses + shape->access_count;
         access++)
        if (access->writes || (access->memory.base != RSP && access->memory.base != RIP))
            return false;
    return instruction->origin && shape->flow == FLOW_NEXT && !shape_is_barrier(shape) &&
           instruction->transfer <= TRANSFER_EXIT;
}

static uint32_t nearest_spot(const Block *block, const RegisterSet *live, uint32_t position,
                             uint32_t lowest, uint32_t highest)
{
    for (uint32_t i = position; i > lowest && position - i < MAX_MOVE; i--) {
        if (!is_quiet(&block->instructions[i - 1]))
            break;
        if (!(live[i - 1] & ARITHMETIC_FLAGS))
            return i - 1;
    }
    for (uint32_t i = position; i < highest && i - position < MAX_MOVE; i++) {
        if (!is_quiet(&block->instructions[i]))
            break;
        if (!(live[i + 1] & ARITHMETIC_FLAGS))
            return i + 1;
    }
    return position;
}

void move_to_dead_flags(const Block *block, const RegisterSet *live, Placed *first, Placed *end)
{
    uint32_t lowest = first_spot(block).position;
    for (Placed *next = first; first < end; lowest = first->position, first = next) {
        bool can_move = true, gains = false;
        for (; next < end && next->position == first->position; next++) {
            can_move = can_move && is_movable(next);
            gains |= can_move && changes_flags(next);
        }
        if (!can_move || !gains || !(live[first->position] & ARITHMETIC_FLAGS) ||
            first->position == block->instruction_count)
            continue;
        uint32_t highest = next < end ? next->position : block->instruction_count - 1;
        uint32_t position = nearest_spot(block, live, first->position, lowest, highest);
        for (Placed *placed = first; placed < next; placed++)
            placed->position = position;
    }
}

static bool may_reach_below_stack(const Instruction *instruction)
{
    const Shape *shape = instruction->shape;
    if (shape->operands[0].reg == RSP && shape->operands[1].kind == OPERAND_IMMEDIATE)
        return llabs(shape_immediate(shape, instruction->bytes)) == RED_ZONE_BYTES;
    return (shape->base == RSP || shape->base == RBP) &&
           shape_displacement(shape, instruction->bytes) < 0;
}

/* Compilers use it only in functions that make no calls. Assembly code shows that it does. */
bool may_use_red_zone(const Function *function)
{
    bool calls = false;
    if (!function->has_unwind || function->entry->is_jumped_to)
        return true;
    VEC_EACH (block, &function->blocks) {
        calls |= block_ends_with_call(block);
        for (uint32_t i = 0; i < block->instruction_count; i++)
            if (may_reach_below_stack(&block->instructions[i]))
                return true;
    }
    return !calls;
}

bool has_pop(const Block *block)
{
    for (uint32_t i = 0; i < block->instruction_count; i++)
        if (block->instructions[i].shape->operation == OP_POP)
            return true;
    return false;
}

bool unwinds_through_red_zone(const FrameRow *row, bool block_pops)
{
    if (row->cfa_expression || row->cfa_register != DWARF_RSP)
        return block_pops;
    for (uint32_t number = 0; number < DWARF_REGISTER_COUNT; number++)
        if (row->kinds[number] == RULE_OFFSET && row->values[number] < -(int64_t)row->cfa_offset)
            return true;
    return false;
}

bool sets_direction_flag(const Function *function)
{
    VEC_EACH (block, &function->blocks)
        for (uint32_t i = 0; i < block->instruction_count; i++)
            if (block->instructions[i].bytes[0] == SET_DIRECTION.bytes[0])
                return true;
    return false;
}
