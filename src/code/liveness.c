#include "code/liveness.h"

#include "code/conventions.h"
#include "code/stack.h"
#include "elf/expressions.h"
#include "x86/meaning.h"

enum { EVERYTHING = GENERAL_REGISTERS | ARITHMETIC_FLAGS };

typedef struct {
    RegisterSet reads, kills;
} Effect;

static Effect effect_of_call(const Liveness *liveness, const Instruction *call)
{
    if (call->reference == REFERENCE_RUNTIME)
        return (Effect){0, ARITHMETIC_FLAGS};
    if (liveness->kind == LIVENESS_OWN_READS)
        return (Effect){call->shape->reads, RESULT_REGISTERS | ARITHMETIC_FLAGS};
    /* The survey cannot see whether flags pass through a pointer's call. */
    if (liveness->kind == LIVENESS_COMPLETE && call->shape->flow == FLOW_INDIRECT_CALL &&
        call->shape->base != RIP)
        return (Effect){EVERYTHING, 0};
    const Region *callee = call->shape->flow == FLOW_CALL
                               ? program_region_at(liveness->function->program, call->target)
                               : NULL;
    return (Effect){GENERAL_REGISTERS | (callee && callee->takes_flags ? ARITHMETIC_FLAGS : 0),
                    callee && callee->returns_flags ? 0 : ARITHMETIC_FLAGS};
}

/* With -fnon-call-exceptions, a signal's handler throws. */
static bool may_reach_pad(const Function *function, const Instruction *instruction)
{
    const Shape *shape = instruction->shape;
    uint32_t site = instruction->frame.site;
    return site != NO_INDEX && function->site_pads.items[site] != NO_INDEX &&
           shape->flow == FLOW_NEXT &&
           (shape->access_count || meaning_of(shape, instruction->bytes).deed < DOES_COMPUTE);
}

/* Whether other code may look at the registers there. */
static inline bool is_watched(const Liveness *liveness, const Instruction *instruction)
{
    const Function *function = liveness->function;
    /* A USDT probe's note names its arguments, and an exit goes on in the original. */
    if (instruction->shape->operation == OP_NOP)
        return liveness->kind != LIVENESS_OWN_READS &&
               (instruction->origin || instruction->reference == REFERENCE_EXIT) &&
               instruction_is_copied(function, instruction);
    return liveness->kind == LIVENESS_COMPLETE &&
           (shape_does_anything(instruction->shape) || may_reach_pad(function, instruction));
}

static inline Effect effect_of(const Liveness *liveness, const Instruction *instruction)
{
    const Shape *shape = instruction->shape;
    if (instruction->reference == REFERENCE_SIDE_ENTRY && liveness->kind != LIVENESS_OWN_READS)
        return (Effect){EVERYTHING, 0};
    if (shape_is_call(shape))
        return effect_of_call(liveness, instruction);
    return (Effect){shape->reads | (is_watched(liveness, instruction) ? GENERAL_REGISTERS : 0),
                    surely_killed(shape, instruction->bytes)};
}

RegisterSet live_before(const Liveness *liveness, const Instruction *instruction, RegisterSet after)
{
    Effect effect = effect_of(liveness, instruction);
    return (after & ~effect.kills) | effect.reads | liveness->always;
}

static RegisterSet live_outside(const Liveness *liveness, const Block *block)
{
    const Function *function = liveness->function;
    if (liveness->kind == LIVENESS_OWN_READS)
        return function->observed;
    if (liveness->kind == LIVENESS_COMPLETE &&
        (block->end == END_INDIRECT_TAIL || block->end == END_TRAP))
        return EVERYTHING;
    const Region *callee =
        block->end == END_TAIL_CALL ? program_region_at(function->program, block->callee) : NULL;
    bool flags_live = function->entry->returns_flags || (callee && callee->takes_flags);
    return GENERAL_REGISTERS | function->observed | (flags_live ? ARITHMETIC_FLAGS : 0);
}

RegisterSet live_at_end(const Liveness *liveness, const Block *block)
{
    RegisterSet live = block->edge_count ? 0 : live_outside(liveness, block);
    EACH_SUCCESSOR (edge, liveness->function, block)
        live |= liveness->at_start[edge->to];
    BlockId pad = block_landing_pad(liveness->function, block);
    return pad == NO_INDEX ? live : live | (liveness->at_start[pad] & ~RESULT_REGISTERS);
}

const RegisterSet *live_throughout(const Liveness *liveness, const Block *block)
{
    uint32_t count = block->instruction_count;
    RegisterSet *live = arena_reserve(liveness->function->arena, count + 1, sizeof *live);
    live[count] = live_at_end(liveness, block);
    for (uint32_t i = count; i-- > 0;)
        live[i] = live_before(liveness, &block->instructions[i], live[i + 1]);
    return live;
}

RegisterSet live_at(const Liveness *liveness, const Block *block, uint32_t position)
{
    RegisterSet live = live_at_end(liveness, block);
    for (uint32_t i = block->instruction_count; i-- > position;)
        live = live_before(liveness, &block->instructions[i], live);
    return live;
}

static Effect effect_of_block(const Liveness *liveness, const Block *block)
{
    Effect total = {liveness->always, 0};
    for (uint32_t i = 0; i < block->instruction_count; i++) {
        Effect effect = effect_of(liveness, &block->instructions[i]);
        total.reads |= effect.reads & ~total.kills;
        total.kills |= effect.kills;
    }
    return total;
}

static RegisterSet read_by_unwinder(const Function *function)
{
    uint64_t inputs = 0;
    VEC_EACH (row, &function->rows)
        inputs |= row_inputs(function->program->module, row).registers;
    RegisterSet read = REGISTER_BIT(RSP);
    for (Register reg = 0; reg < REGISTER_COUNT; reg++)
        read |= inputs >> DWARF_NUMBERS[reg] & 1 ? REGISTER_BIT(reg) : 0;
    return read;
}

/* An entry with no edge leads to the original. */
static void add_table_exits(const Function *function, Effect *effects)
{
    VEC_EACH (dispatch, &function->dispatches)
        if (dispatch->table != NO_INDEX)
            VEC_EACH (entry, &function->tables.items[dispatch->table].entries)
                effects[dispatch->block].reads |= entry->edge == NO_INDEX ? EVERYTHING : 0;
}

Liveness liveness_compute(const Function *function, LivenessKind kind)
{
    uint32_t count = function->blocks.count, pending_count = count;
    Liveness liveness = {function, kind, arena_array(function->arena, RegisterSet, count),
                         function->observed};
    if (kind == LIVENESS_COMPLETE)
        liveness.always |= read_by_unwinder(function);
    Predecessors predecessors = function_predecessors(function);
    Effect *effects = arena_reserve(function->arena, count, sizeof *effects);
    BlockId *pending = arena_reserve(function->arena, count, sizeof *pending);
    bool *is_settled = arena_array(function->arena, bool, count);
    for (BlockId id = 0; id < count; id++) {
        effects[id] = effect_of_block(&liveness, function_block(function, id));
        pending[id] = id;
    }
    if (kind == LIVENESS_COMPLETE)
        add_table_exits(function, effects);

    while (pending_count > 0) {
        BlockId id = pending[--pending_count];
        RegisterSet at_end = live_at_end(&liveness, function_block(function, id));
        RegisterSet live = (at_end & ~effects[id].kills) | effects[id].reads;
        is_settled[id] = true;
        if (live == liveness.at_start[id])
            continue;
        liveness.at_start[id] = live;
        EACH_PREDECESSOR (predecessor, &predecessors, id)
            if (is_settled[predecessor->from]) {
                is_settled[predecessor->from] = false;
                pending[pending_count++] = predecessor->from;
            }
    }
    return liveness;
}
