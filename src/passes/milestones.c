#include "passes/milestones.h"

#include "code/reshape.h"
#include "passes/counter_code.h"
#include "passes/loop_transfers.h"
#include "x86/meaning.h"

/* How many of its instructions a patch takes the place of; 0 if a stub could not run them. */
static uint32_t count_covered(const Function *function, const Block *block)
{
    uint32_t position = first_spot(block).position;
    for (uint32_t size = 0; size < JUMP_BYTES; position++) {
        if (position == block->instruction_count)
            return 0;
        const Instruction *instruction = &block->instructions[position];
        if (instruction->shape->flow != FLOW_NEXT || shape_does_anything(instruction->shape) ||
            instruction->shape->operation == OP_NOP ||
            instruction_landing_pad(function, instruction) != NO_INDEX)
            return 0;
        size += instruction->shape->length;
    }
    return position;
}

bool can_be_milestone(const Liveness *liveness, const Block *block)
{
    const Function *function = liveness->function;
    return !block->is_landing_pad && has_room_for_patch(function, block) &&
           count_covered(function, block) && !(live_at(liveness, block, 0) & ARITHMETIC_FLAGS) &&
           !family_has_other_entry(function->program, function->entry);
}

static const Milestone *milestone_at(const MilestoneVec *milestones, const Block *block)
{
    VEC_EACH (milestone, milestones)
        if (block->instruction_count && block->instructions[0].origin == milestone->address)
            return milestone;
    return NULL;
}

void count_milestones(Function *function, const MilestoneVec *milestones)
{
    for (BlockId id = 0; milestones->count && id < function->blocks.count; id++) {
        const Block *block = function_block(function, id);
        const Milestone *milestone = milestone_at(milestones, block);
        if (milestone)
            add_counter(function, id, first_spot(block), milestone->counter);
    }
}

void cut_down_to_milestones(Function *function, const MilestoneVec *milestones)
{
    function->counts = true;
    function->order.count = function->tables.count = function->dispatches.count = 0;
    for (BlockId id = 0, count = function->blocks.count; id < count; id++) {
        if (!milestone_at(milestones, function_block(function, id)))
            continue;
        BlockId rest = function_split_block(function, id,
                                            count_covered(function, function_block(function, id)));
        block_set_end(function, rest, END_TAIL_CALL, 0);
        Block *way_back = function_block(function, rest);
        way_back->callee = way_back->address;
        way_back->instruction_count = 0;
        function_block(function, id)->is_transfer_point = true;
        vec_push(function->arena, &function->order, id);
        vec_push(function->arena, &function->order, rest);
    }
    function->cold_start = function->order.count;
    count_milestones(function, milestones);
}
