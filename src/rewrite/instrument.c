/* instrument.c - a function is measured only if every run of its code is a run of its copy. */
#include "code/lift.h"
#include "passes/passes.h"
#include "passes/pipelines.h"
#include "profile/format.h"
#include "profile/plan.h"
#include "rewrite/copier.h"
#include "rewrite/rewrite.h"

typedef struct {
    Bytes encoding;
    uint32_t counter_count, target_slot_count;
} FunctionPlan;

typedef struct {
    Copier copier;
    const InstrumentOptions *options;
    FunctionPlan *plans; /* by region number */
} Instrumenter;

static FunctionPlan plan_for(const ProfileFunction *description, Arena *arena)
{
    Buffer encoding = {0};
    plan_encode_function(&encoding, description);
    FunctionPlan plan = {buffer_finish(&encoding, arena), description->counter_count, 0};
    VEC_EACH (block, &description->blocks)
        plan.target_slot_count += block->target_slot != NO_INDEX;
    return plan;
}

static Reason add_counters(void *context, Function *function, Arena *kept)
{
    Instrumenter *instrumenter = context;
    ProfileFunction description =
        describe_entry(function->program, function->entry, function->decoder);
    const InstrumentOptions *options = instrumenter->options;
    Installation way = options->destination.way;
    if (way != INTO_FILE)
        mark_transfers(function, uses_gates(way));
    Reason reason = instrument_function(
        function, (CountingOptions){options->mode, options->paths, way == INTO_FILE},
        instrumenter->copier.reasons, &description);
    if (!reason)
        instrumenter->plans[region_number(function->program, function->entry)] =
            plan_for(&description, kept);
    return reason;
}

/* Returns, for each family, whether it moves. */
static bool *leave_families_whole(Copier *copier)
{
    const Program *program = &copier->program;
    bool *moves = arena_array(&copier->arena, bool, program->regions.count);
    VEC_EACH (number, &program->functions)
        moves[program->regions.items[*number].family] = true;
    VEC_EACH (number, &program->functions)
        moves[program->regions.items[*number].family] &= copier->copies[*number] != NULL;
    VEC_EACH (number, &program->functions)
        if (copier->copies[*number] && !moves[program->regions.items[*number].family])
            copier_leave_in_place(copier, *number, REASON_SHARES_CODE);
    return moves;
}

static AddressVec targets_of_unmoved_code(Copier *copier, const bool *family_moves)
{
    AddressVec targets = {0};
    VEC_EACH (region, &copier->program.regions)
        for (uint32_t i = 0; i < region->link_count && !family_moves[region->family]; i++)
            if (link_transfers_control(&region->links[i]))
                vec_push(&copier->arena, &targets, region->links[i].target);
    addresses_sort_unique(&targets);
    return targets;
}

static bool only_copies_call(const Program *program, const AddressVec *unmoved_targets,
                             uint64_t entry)
{
    uint8_t marks = program_marks(program, entry);
    return (marks & (MARK_CALLED | MARK_TARGET)) && !(marks & (MARK_TAKEN | MARK_LOOKS_TAKEN)) &&
           !addresses_contain(unmoved_targets, entry);
}

/* Leaving one function in place can take an island from another, or call one that has no patch. */
static LinkInput settle(Copier *copier)
{
    const Program *program = &copier->program;
    for (;;) {
        AddressVec unmoved_targets = targets_of_unmoved_code(copier, leave_families_whole(copier));
        LinkInput input = copier_prepare_link(copier, &program->functions);
        bool settled = true;
        VEC_EACH (redirect, &input.redirects)
            if (!redirect->jump && !only_copies_call(program, &unmoved_targets, redirect->origin)) {
                copier_leave_in_place(copier, region_number(program, redirect->copy->entry),
                                      REASON_NO_ROOM_AT_ENTRY);
                settled = false;
            }
        if (settled)
            return input;
    }
}

static bool calls_unexpectedly_unmoved_code(const Copier *copier, const Region *region)
{
    for (const Link *link = region->links; link < region->links + region->link_count; link++) {
        const Region *callee =
            link->kind == LINK_CALL ? program_entry_at(&copier->program, link->target) : NULL;
        if (callee && callee->may_leave && !callee->reason &&
            copier->reasons[region_number(&copier->program, callee)])
            return true;
    }
    return false;
}

/* Code that stays in place may fork unseen, so its callers are made anew, with checks. */
static void guard_callers(Instrumenter *instrumenter)
{
    Copier *copier = &instrumenter->copier;
    const Program *program = &copier->program;
    bool *family_calls = arena_array(&copier->arena, bool, program->regions.count);
    VEC_EACH (region, &program->regions)
        family_calls[region->family] |= calls_unexpectedly_unmoved_code(copier, region);
    IndexVec callers = {0};
    VEC_EACH (number, &program->functions)
        if (copier->copies[*number] && family_calls[program->regions.items[*number].family])
            vec_push(&copier->arena, &callers, *number);
    copier_copy(copier, &callers, add_counters, instrumenter);
}

static Counting encode_plan(Instrumenter *instrumenter)
{
    Copier *copier = &instrumenter->copier;
    Program *program = &copier->program;
    uint8_t identity[MODULE_IDENTITY_BYTES];
    module_identity(program->module, identity);
    Bytes *encodings = arena_array(&copier->arena, Bytes, program->functions.count);
    PlanInput input = {.mode = instrumenter->options->mode,
                       .path = instrumenter->options->path,
                       .identity = identity,
                       .build_id = program->module->build_id,
                       .functions = encodings};
    VEC_EACH (number, &program->functions) {
        FunctionPlan plan = instrumenter->plans[*number];
        if (copier->copies[*number]) {
            copier->copies[*number]->first_counter = (uint32_t)input.counter_count;
        } else {
            ProfileFunction description =
                describe_entry(program, &program->regions.items[*number], &program->decoders[0]);
            description.reason = reason_name(copier->reasons[*number]);
            plan = plan_for(&description, &copier->arena);
        }
        encodings[input.function_count++] = plan.encoding;
        input.counter_count += plan.counter_count;
        input.target_slot_count += plan.target_slot_count;
    }
    Counting counting = {.probe_count = input.mode == PROFILE_COVER
                                            ? (uint32_t)input.counter_count * PROBES_PER_COUNTER
                                            : 0};
    counting.plan = plan_encode(&input, &copier->arena, &counting.config);
    return counting;
}

/* Functions that share code are chosen together. */
static void select_functions(Program *program, const Patterns *patterns, Arena *arena)
{
    bool *is_chosen = arena_array(arena, bool, program->regions.count);
    VEC_EACH (number, &program->functions) {
        const Region *entry = &program->regions.items[*number];
        const Symbol *symbol = module_function_at(program->module, entry->start);
        is_chosen[entry->family] |=
            patterns_match_function(patterns, symbol ? symbol->name : NULL, entry->start);
    }
    VEC_EACH (number, &program->functions)
        if (!is_chosen[program->regions.items[*number].family])
            program->regions.items[*number].reason = REASON_NOT_SELECTED;
}

static LinkInput copy_functions(Instrumenter *instrumenter)
{
    Copier *copier = &instrumenter->copier;
    select_functions(&copier->program, &instrumenter->options->functions, &copier->arena);
    copier_copy(copier, &copier->program.functions, add_counters, instrumenter);
    if (copier->destination.way == INTO_SPELLS) /* whose counts are a part of the whole anyway */
        return copier_prepare_link(copier, &copier->program.functions);
    if (copier->destination.way == INTO_FILE) {
        settle(copier);
        guard_callers(instrumenter);
    }
    return settle(copier);
}

bool instrument_module(const Module *module, const InstrumentOptions *options, Overlay *overlay,
                       RewriteSummary *summary, Error *err)
{
    Instrumenter instrumenter = {.options = options};
    Copier *copier = &instrumenter.copier;
    if (!copier_open(copier, module, options->destination, err))
        return false;
    const Program *program = &copier->program;
    instrumenter.plans = arena_array(&copier->arena, FunctionPlan, program->regions.count);
    LinkInput input = copy_functions(&instrumenter);

    Counting counting = encode_plan(&instrumenter);
    input.counting = &counting;
    *summary = (RewriteSummary){.function_count = program->functions.count,
                                .moved_count = input.copy_count};
    VEC_EACH (number, &program->functions)
        summary->left_alone[copier->reasons[*number]] += !copier->copies[*number];
    bool ok = link_overlay(&input, overlay, err);
    copier_close(copier);
    return ok;
}
