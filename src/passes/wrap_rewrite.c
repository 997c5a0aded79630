/* wrap_rewrite.c - copies a plan's members, and writes every prologue and epilogue anew. */
#include "passes/wrap_plan.h"

typedef struct {
    FrameForm early, whole;
} Forms;

static Forms make_forms(const Plan *plan)
{
    const FrameForm *old = &plan->frame->form;
    Forms forms = {.whole = *old};
    uint32_t next = 0;
    for (int is_kept = 1; is_kept >= 0; is_kept--)
        for (uint32_t i = 0; i < old->count; i++)
            if (!(plan->kept & REGISTER_BIT(old->registers[i])) == !is_kept)
                forms.whole.registers[next++] = old->registers[i];
    forms.early = forms.whole;
    forms.early.pushed = (uint8_t)__builtin_popcount(plan->kept & plan->frame->saved);
    forms.early.is_whole = plan->kept & FRAME;
    return forms;
}

static void write_member(const Plan *plan, Forms *forms, const Member *member, Block *block)
{
    BlockFrameCode code = plan->frame->blocks[member->id];
    uint32_t *places[] = {&code.prologue.last, &code.epilogue.first, &code.epilogue.last};
    uint32_t kept = 0;
    block->instructions = member->instructions;
    for (uint32_t i = 0; i < block->instruction_count; i++) {
        if (member->instructions[i].shape)
            block->instructions[kept++] = member->instructions[i];
        else
            for (size_t j = 0; j < COUNT(places); j++)
                *places[j] -= *places[j] != NO_INDEX && *places[j] > kept;
    }
    block->instruction_count = kept;
    reframe_block(plan->frame, &forms->early, &code, block);
}

static void leave_by(const Plan *plan, Forms *forms, const Member *member, uint32_t edge)
{
    Function *function = plan->run->function;
    BlockId to = function->edges.items[edge].to;
    FrameState old = function_block(function, to)->frame;
    Deferred deferred = wrap_deferred_along(plan, member, to);
    Snippet saves = snippet_at(function, old);
    add_late_saves(&saves, plan->frame, &forms->early, &forms->whole, old,
                   plan->run->liveness.at_start[to] & ARITHMETIC_FLAGS);
    for (Register reg = 0; reg < REGISTER_COUNT; reg++)
        if (deferred.sizes[reg])
            snippet_add(&saves,
                        encode_extend(reg, deferred.sources[reg], deferred.sizes[reg], false));
    BlockId id = function_split_edge(function, edge);
    Block *block = function_block(function, id);
    block->frame = reframe(plan->frame, &forms->early, old);
    block_splice(block, 0, 0, &saves);
}

void wrap_carry_out(const Plan *plan)
{
    Function *function = plan->run->function;
    uint32_t old_count = function->blocks.count, count = plan->members.count;
    Forms forms = make_forms(plan);
    BlockId *copies = arena_indexes(function->arena, count), start = plan->members.items->id;
    for (uint32_t i = 0; i < count; i++) {
        const Member *member = &plan->members.items[i];
        copies[i] =
            i ? function_copy_block(function, member->id, (uint64_t)(member->flow + 0.5)) : start;
    }
    VEC_EACH (edge, &plan->edges) {
        Edge *own = wrap_edge_for(plan, edge, copies[edge->from]);
        if (edge->to < count)
            own->to = copies[edge->to];
        else
            leave_by(plan, &forms, &plan->members.items[edge->from],
                     (uint32_t)(own - function->edges.items));
    }
    for (uint32_t i = 0; i < count; i++)
        write_member(plan, &forms, &plan->members.items[i], function_block(function, copies[i]));
    for (BlockId id = 0; id < old_count; id++)
        if (id != start)
            reframe_block(plan->frame, &forms.whole, &plan->frame->blocks[id],
                          function_block(function, id));
    function->unsure |= plan->frame->saved | FRAME;
    for (Register reg = 0; reg < REGISTER_COUNT; reg++)
        function->unsure |= plan->stand_ins[reg] ? REGISTER_BIT(plan->stand_ins[reg]) : 0;
    plan->run->imported_misfit += 4 * (count + plan->edges.count); /* by rounding */
    pass_changed(plan->run, (uint64_t)plan->saving);
}
