/* remove_dead_code.c - drops instructions whose results nothing reads, and spills that nothing
 * reloads. Whatever may fault stays, and so does a store of a number, which may wipe a secret. */
#include "passes/value_walk.h"

enum { MAX_ROUNDS = 3, MAX_SLOT_SWEEPS = 8 };

typedef struct {
    PassRun *run;
    Valuer valuer;
    FrameBytes *slots_at_start; /* that are live, by block; NULL if all count as that */
} Remover;

static bool is_spill(const Instruction *instruction, FrameUse use)
{
    const Shape *shape = instruction->shape;
    return use.is_slot && shape->operation == OP_MOVE && shape->writes_memory &&
           shape->operands[1].kind == OPERAND_REGISTER;
}

static FrameBytes slots_live_at_end(const Remover *remover, const Block *block)
{
    bool may_leave = block->edge_count ? block->end == END_DISPATCH : block->end != END_RETURN;
    if (may_leave || !remover->slots_at_start)
        return frame_bytes(INT32_MIN, INT32_MAX);
    FrameBytes live = {0};
    EACH_SUCCESSOR (edge, remover->run->function, block)
        frame_bytes_add(&live, &remover->slots_at_start[edge->to]);
    return live;
}

/* Steps back over the instruction. Returns whether it is a spill that nothing reloads. */
static bool step_slots_back(const Remover *remover, const Instruction *instruction,
                            FrameBytes *live)
{
    /* Code that may read every register may read the frame too. */
    RegisterSet read = live_before(&remover->run->liveness, instruction, 0);
    FrameUse use = (read & GENERAL_REGISTERS) == GENERAL_REGISTERS
                       ? (FrameUse){INT32_MIN, INT32_MAX, true, false, false}
                       : frame_use(&remover->valuer.frame, instruction);
    if (!use.reads && !use.is_slot)
        return false;
    FrameBytes bytes = frame_bytes(use.start, use.end);
    bool is_dead = is_spill(instruction, use) && !frame_bytes_overlap(live, &bytes);
    if (use.reads)
        frame_bytes_add(live, &bytes);
    else if (instruction->shape->operation == OP_MOVE)
        frame_bytes_remove(live, &bytes);
    return is_dead;
}

/* After a call that returns twice, a signal's handler can jump back from anywhere. */
static bool may_have_dead_spills(const Remover *remover)
{
    bool has_spill = false;
    if (!remover->valuer.frame.pointers)
        return false;
    VEC_EACH (block, &remover->run->function->blocks) {
        if (block->may_leave && block->edge_count)
            return false;
        for (uint32_t i = 0; block->count && !has_spill && i < block->instruction_count; i++)
            has_spill = is_spill(&block->instructions[i],
                                 frame_use(&remover->valuer.frame, &block->instructions[i]));
    }
    return has_spill;
}

static bool sweep_slots(Remover *remover)
{
    const Function *function = remover->run->function;
    bool has_changed = false;
    for (BlockId id = function->blocks.count; id-- > 0;) {
        const Block *block = function_block(function, id);
        FrameBytes live = slots_live_at_end(remover, block);
        for (uint32_t i = block->instruction_count; i-- > 0;)
            step_slots_back(remover, &block->instructions[i], &live);
        has_changed |= memcmp(&live, &remover->slots_at_start[id], sizeof live) != 0;
        remover->slots_at_start[id] = live;
    }
    return has_changed;
}

static void find_live_slots(Remover *remover)
{
    remover->slots_at_start = NULL;
    if (!may_have_dead_spills(remover))
        return;
    remover->slots_at_start =
        arena_array(&remover->valuer.terms.arena, FrameBytes, remover->run->function->blocks.count);
    for (int sweep = 0; sweep < MAX_SLOT_SWEEPS; sweep++)
        if (!sweep_slots(remover))
            return;
    remover->slots_at_start = NULL;
}

static bool has_dead_result(Remover *remover, const Instruction *instruction, RegisterSet live)
{
    const Shape *shape = instruction->shape;
    return shape->writes && !(shape->writes & live) &&
           evaluate_instruction(&remover->valuer, &(Knowledge){0}, instruction).is_pure;
}

/* Returns whether that may have left dead code in other blocks. */
static bool clean_block(Remover *remover, BlockId id)
{
    const Liveness *liveness = &remover->run->liveness;
    Block *block = function_block(remover->run->function, id);
    RegisterSet live = live_at_end(liveness, block) | liveness->always;
    FrameBytes slots = slots_live_at_end(remover, block);
    uint32_t first = block->instruction_count;
    bool loses_load = false;
    for (uint32_t i = block->instruction_count; i-- > 0;) {
        const Instruction *instruction = &block->instructions[i];
        if (has_dead_result(remover, instruction, live) ||
            (remover->slots_at_start && step_slots_back(remover, instruction, &slots))) {
            remover->run->function->unsure |=
                instruction->shape->writes_memory ? GENERAL_REGISTERS : instruction->shape->writes;
            loses_load |= instruction->shape->access_count;
            pass_changed(remover->run, block->count);
            continue;
        }
        live = live_before(liveness, instruction, live) | false_dependences(instruction->shape);
        block->instructions[--first] = *instruction;
    }
    block->instructions += first;
    block->instruction_count -= first;
    return loses_load || (liveness->at_start[id] & ~live);
}

static void remove_dead_code(PassRun *run)
{
    if (!is_worth_valuing(run))
        return;
    Remover remover = {run, valuer_open(run), NULL};
    bool may_find_more = true;
    for (int round = 0; round < MAX_ROUNDS && may_find_more; round++) {
        run->valid &= round ? SAME_GRAPH : ALL_ANALYSES;
        pass_provide(run, LIVENESS);
        find_live_slots(&remover);
        may_find_more = false;
        for (BlockId id = 0; id < run->function->blocks.count; id++)
            may_find_more |= function_block(run->function, id)->count && clean_block(&remover, id);
    }
    arena_free(&remover.valuer.terms.arena);
}

const Pass REMOVE_DEAD_CODE = {"remove-dead-code", "drops instructions whose results nothing reads",
                               LIVENESS, SAME_GRAPH, remove_dead_code};
