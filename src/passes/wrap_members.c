/* wrap_members.c - a block's instructions as they are without the registers that are not saved. */
#include "passes/wrap_plan.h"
#include "x86/renaming.h"

static void forget(Deferred *deferred, RegisterSet registers)
{
    for (Register reg = 0; reg < REGISTER_COUNT; reg++)
        if (registers & REGISTER_BIT(reg))
            deferred->sources[reg] = deferred->sizes[reg] = 0;
}

static bool replace(const Plan *plan, Instruction *instruction, Encoding encoding)
{
    if (!encoding.length)
        return false;
    Snippet snippet = snippet_at(plan->run->function, instruction->frame);
    snippet_add_reference(&snippet, encoding, instruction->reference, instruction->target);
    snippet.instructions.items->origin = instruction->origin;
    *instruction = *snippet.instructions.items;
    return true;
}

/* Returns a register that it cannot do without, if there is one. */
static RegisterSet use_others(const Plan *plan, Deferred *deferred, Instruction *instruction)
{
    const Shape *shape = instruction->shape;
    RegisterSet unsaved = plan->frame->saved & ~plan->kept;
    for (RegisterSet rest = (shape->reads | shape->writes) & unsaved; rest; rest &= rest - 1) {
        Register reg = (Register)__builtin_ctz(rest), stand_in = plan->stand_ins[reg];
        uint8_t width = widest_read(instruction->shape, instruction->bytes, reg);
        if (stand_in && (shape->writes & ~shape->kills & REGISTER_BIT(reg)))
            width = WORD_BYTES; /* The old value may show through. */
        if (!stand_in && !width)
            continue;
        if (deferred->sizes[reg] < width ||
            !replace(plan, instruction,
                     stand_in
                         ? encode_renamed(instruction->shape, instruction->bytes, reg, stand_in)
                         : encode_reading(instruction->shape, instruction->bytes, reg,
                                          deferred->sources[reg])))
            return REGISTER_BIT(reg);
        if (stand_in) {
            deferred->sources[reg] = (uint8_t)stand_in;
            deferred->sizes[reg] = WORD_BYTES;
        }
    }
    return 0;
}

/* Returns what it needs and the plan lacks. */
static RegisterSet take_instruction(const Plan *plan, Member *member, Instruction *instruction,
                                    RegisterSet live_after)
{
    Deferred *deferred = &member->at_end;
    RegisterSet unsaved = plan->frame->saved & ~plan->kept;
    RegisterSet lacking = use_others(plan, deferred, instruction);
    const Shape *shape = instruction->shape;
    Operand to = shape->operands[0], from = shape->operands[1];
    if (lacking || shape->flow == FLOW_RETURN)
        return lacking;
    if (shape->operation == OP_MOVE && operand_is_register(to, 4) && operand_is_register(from, 4) &&
        from.reg != RSP && (unsaved & REGISTER_BIT(to.reg))) {
        deferred->sources[to.reg] = from.reg;
        deferred->sizes[to.reg] = to.size;
        member->deferred_count++;
        instruction->shape = NULL;
        return 0;
    }
    bool runs_others = shape_is_call(shape) || shape->flow == FLOW_INDIRECT_JUMP;
    for (Register reg = 0; reg < REGISTER_COUNT; reg++)
        if (deferred->sizes[reg] &&
            (runs_others ||
             (!plan->stand_ins[reg] && (shape->writes & REGISTER_BIT(deferred->sources[reg]))))) {
            lacking |= (runs_others ? GENERAL_REGISTERS : live_after) & REGISTER_BIT(reg);
            forget(deferred, REGISTER_BIT(reg));
        }
    return lacking | (shape->writes & unsaved) |
           ((shape->reads | shape->writes) & FRAME & ~plan->kept);
}

/* A register may be saved only for the sake of a callee with another convention. Inline assembly
 * then leaves it otherwise unused. The conventions that compilers know keep all of five or none. */
static bool callee_keeps_registers(const Plan *plan, const Block *call)
{
    const RegisterSet five = CALLEE_SAVED & ~REGISTER_BIT(RBP);
    const KnownFrame *frame = plan->frame;
    const Program *program = frame->function->program;
    const Region *callee = program_region_at(program, call->callee);
    if (callee && (plan->run->module->spares.unsaved[region_number(program, callee)] &
                   frame->saved & ~plan->kept))
        return false;
    return frame->used == frame->saved &&
           ((five & ~frame->saved) ||
            (five & live_at_end(plan->own_reads, call) & ~frame->written_in_part));
}

/* Without the pushes, a large frame's first access could lie beyond the stack's guard page. */
static bool may_skip_guard_page(const Plan *plan)
{
    return (plan->kept & FRAME) && whole_depth(&plan->frame->form) > PAGE_BYTES;
}

bool wrap_take_block(const Plan *plan, Member *member, RegisterSet *lacking)
{
    const Function *function = plan->run->function;
    const Block *block = function_block(function, member->id);
    const BlockFrameCode *code = &plan->frame->blocks[member->id];
    uint32_t count = block->instruction_count;
    const RegisterSet *live = live_throughout(&plan->run->liveness, block);
    member->at_end = member->at_start;
    member->instructions =
        arena_copy(function->arena, block->instructions, count, sizeof(Instruction));
    *lacking = 0;
    for (uint32_t i = code->prologue.first == NO_INDEX ? 0 : code->prologue.first;
         i < count && i <= code->epilogue.last && !*lacking; i++) {
        if (instruction_landing_pad(function, &block->instructions[i]) != NO_INDEX)
            return false;
        if (!is_frame_code(code, block, i))
            *lacking = take_instruction(plan, member, &member->instructions[i], live[i + 1]);
    }
    return block->end != END_INDIRECT_JUMP && !may_skip_guard_page(plan) &&
           (!block_ends_with_call(block) || callee_keeps_registers(plan, block)) &&
           (block->edge_count || code->epilogue.last != NO_INDEX);
}

Deferred wrap_deferred_along(const Plan *plan, const Member *member, BlockId to)
{
    Deferred deferred = member->at_end;
    forget(&deferred, ~plan->run->liveness.at_start[to]);
    return deferred;
}
