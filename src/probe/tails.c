#include "probe/tails.h"

#include "code/lift.h"

typedef struct {
    uint64_t to; /* region numbers */
    uint32_t from;
} TailCall;

typedef VEC(TailCall) TailCalls;

static uint32_t number_of(const Choice *choice, const Chosen *chosen)
{
    return (uint32_t)(chosen - choice->functions);
}

static void note_exit(Choice *choice, Chosen *chosen, const Block *block, IndexVec *waiting)
{
    if (block->end != END_TAIL_CALL && block->end != END_INDIRECT_TAIL)
        return;
    chosen->has_tail_calls = true;
    if (block->instruction_count && !block_last(block)->origin) /* a lookup that cannot fail */
        return;
    Chosen *callee = block->end == END_TAIL_CALL ? chosen_at(choice, block->callee) : NULL;
    if (!callee || choice->program->regions.items[number_of(choice, callee)].is_stub) {
        chosen->loses_tail = true;
    } else if (!callee->is_follower) {
        callee->is_follower = true;
        vec_push(&choice->arena, waiting, number_of(choice, callee));
    }
}

static bool is_timed_to_its_exit(const Choice *choice, const Chosen *chosen)
{
    return (chosen->by_name & selectors_of_kinds(choice->selectors, SELECTS_FUNCTIONS)) ||
           (chosen->selectors & selectors_of_kinds(choice->selectors, SELECTS_LINES));
}

static void find_followers(Choice *choice)
{
    Program *program = choice->program;
    IndexVec waiting = {0};
    Arena scratch = {0};
    VEC_EACH (number, &program->functions)
        if (choice->functions[*number].selectors)
            vec_push(&choice->arena, &waiting, *number);
    while (waiting.count) {
        uint32_t number = vec_pop(&waiting);
        Chosen *chosen = &choice->functions[number];
        Function function;
        chosen->reason = (uint8_t)lift_function(program, &program->regions.items[number],
                                                &program->decoders[0], &scratch, &function);
        chosen->loses_tail |= chosen->reason && chosen->is_follower;
        if (!chosen->reason && (chosen->is_follower || is_timed_to_its_exit(choice, chosen)))
            VEC_EACH (block, &function.blocks)
                note_exit(choice, chosen, block, &waiting);
        arena_reset(&scratch);
    }
    arena_free(&scratch);
}

static TailCalls list_tail_calls(Choice *choice)
{
    const Program *program = choice->program;
    TailCalls calls = {0};
    VEC_EACH (region, &program->regions)
        for (const Link *link = region->links; link < region->links + region->link_count; link++) {
            bool jumps = link->kind >= LINK_JUMP && link->kind <= LINK_FALL;
            const Chosen *to = jumps ? chosen_at(choice, link->target) : NULL;
            const Region *from = to ? program_function_at(program, region->start) : NULL;
            if (from)
                vec_push(&choice->arena, &calls,
                         (TailCall){number_of(choice, to), region_number(program, from)});
        }
    vec_sort_by_address(&calls);
    return calls;
}

static bool *flag_of(Choice *choice, uint32_t number, size_t flag)
{
    return (bool *)((char *)&choice->functions[number] + flag);
}

/* Sets a flag of Chosen in all functions whose tail calls can lead to one that has it. */
static void spread_backwards(Choice *choice, const TailCalls *calls, size_t flag)
{
    IndexVec waiting = {0};
    VEC_EACH (number, &choice->program->functions)
        if (*flag_of(choice, *number, flag))
            vec_push(&choice->arena, &waiting, *number);
    while (waiting.count) {
        uint32_t number = vec_pop(&waiting);
        for (uint32_t i = vec_count_below(calls, number);
             i < calls->count && calls->items[i].to == number; i++) {
            bool *is_set = flag_of(choice, calls->items[i].from, flag);
            if (!*is_set)
                vec_push(&choice->arena, &waiting, calls->items[i].from);
            *is_set = true;
        }
    }
}

static bool is_called_through_pointers(const Choice *choice)
{
    const Program *program = choice->program;
    VEC_EACH (number, &program->functions) {
        const Region *entry = &program->regions.items[*number];
        if (choice->functions[*number].needs_watching && !entry->is_stub &&
            (program_marks(program, entry->start) & MARK_TAKEN))
            return true;
    }
    VEC_EACH (slot, &choice->module->relocations)
        if (slot->kind != RELOCATION_PLT_SLOT && slot->symbol &&
            selectors_of_symbol(choice->selectors, choice->of_imports, slot->symbol))
            return true;
    return false;
}

static void want_callers(Choice *choice)
{
    const Program *program = choice->program;
    VEC_EACH (region, &program->regions) {
        bool is_wanted = choice->watches_pointers;
        for (const Link *link = region->links; link < region->links + region->link_count; link++) {
            const Chosen *callee = link->kind == LINK_CALL ? chosen_at(choice, link->target) : NULL;
            is_wanted |= callee && (callee->needs_watching || callee->is_setjmp);
        }
        const Region *caller = is_wanted ? program_function_at(program, region->start) : NULL;
        if (caller)
            choice->is_wanted[region_number(program, caller)] = true;
    }
}

void follow_tail_calls(Choice *choice)
{
    find_followers(choice);
    TailCalls calls = list_tail_calls(choice);
    spread_backwards(choice, &calls, offsetof(Chosen, loses_tail));
    VEC_EACH (number, &choice->program->functions) {
        Chosen *chosen = &choice->functions[*number];
        chosen->needs_watching |= chosen->loses_tail && is_timed_to_its_exit(choice, chosen);
    }
    spread_backwards(choice, &calls, offsetof(Chosen, needs_watching));
    choice->watches_pointers =
        module_is_small(choice->module) && is_called_through_pointers(choice);
    want_callers(choice);
}
