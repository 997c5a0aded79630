/* instrument.c - a function is measured only if every run of its code is a run of its copy. */
#include "code/lift.h"
#include "passes/passes.h"
#include "passes/pipelines.h"
#include "profile/format.h"
#include "profile/plan.h"
#include "rewrite/originals.h"
#include "rewrite/settle.h"
#include "rewrite/unchecked.h"
#include "rewrite/versions.h"

typedef struct {
    Bytes encoding;
    uint32_t counter_count, target_slot_count;
} FunctionPlan;

typedef struct {
    Copier *copier;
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
    if (way != INTO_FILE && way != INTO_VERSIONS)
        mark_transfers(function, uses_gates(way));
    Reason reason =
        instrument_function(function,
                            (CountingOptions){options->mode, options->paths, options->moves,
                                              way == INTO_FILE, way == INTO_VERSIONS},
                            instrumenter->copier->reasons, &description);
    if (!reason)
        instrumenter->plans[region_number(function->program, function->entry)] =
            plan_for(&description, kept);
    return reason;
}

static Counting encode_plan(Instrumenter *instrumenter, const IndexVec *functions)
{
    Copier *copier = instrumenter->copier;
    Program *program = &copier->program;
    uint8_t identity[MODULE_IDENTITY_BYTES];
    module_identity(program->module, identity);
    Bytes *encodings = arena_array(&copier->arena, Bytes, functions->count);
    PlanInput input = {.mode = instrumenter->options->mode,
                       .path = instrumenter->options->path,
                       .identity = identity,
                       .build_id = program->module->build_id,
                       .functions = encodings};
    VEC_EACH (number, functions) {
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
    CounterLayout layout;
    counting.plan = plan_encode(&input, &copier->arena, &layout);
    counting.config = (RuntimeConfig){.block_bytes = layout.block_bytes,
                                      .target_table = layout.target_table,
                                      .target_mask = layout.target_mask};
    return counting;
}

static LinkInput copy_functions(Instrumenter *instrumenter)
{
    Copier *copier = instrumenter->copier;
    copier_select(copier, &instrumenter->options->functions);
    if (copier->destination.way == INTO_FILE)
        mark_unchecked_functions(copier);
    copier_copy(copier, &copier->program.functions, add_counters, instrumenter);
    if (copier->destination.way == INTO_SPELLS) /* whose counts are a part of the whole anyway */
        return copier_prepare_link(copier, &copier->program.functions);
    LinkInput input = copier_settle(copier);
    while (copier->destination.way == INTO_FILE &&
           recopy_unchecked_callers(copier, add_counters, instrumenter))
        input = copier_settle(copier);
    return input;
}

bool instrument_module(const Module *module, const InstrumentOptions *options, Overlay *overlay,
                       RewriteSummary *summary, Error *err)
{
    Copier own, *copier = &own;
    Instrumenter instrumenter = {.copier = copier, .options = options};
    if (!copier_open(copier, module, options->destination, program_survey, err))
        return false;
    const Program *program = &copier->program;
    instrumenter.plans = arena_array(&copier->arena, FunctionPlan, program->regions.count);
    LinkInput input = copy_functions(&instrumenter);

    Counting counting = encode_plan(&instrumenter, &program->functions);
    input.counting = &counting;
    *summary = (RewriteSummary){.function_count = program->functions.count,
                                .moved_count = input.copy_count,
                                .code = tally_code(copier),
                                .trap_bytes = options->traps ? plan_traps(copier, &input) : 0};
    VEC_EACH (number, &program->functions)
        summary->left_alone[copier->reasons[*number]] += !copier->copies[*number];
    bool ok = link_overlay(&input, overlay, err);
    copier_close(copier);
    return ok;
}

LinkInput version_that_counts(Copier *copier, const IndexVec *functions, bool paths)
{
    InstrumentOptions options = {.mode = PROFILE_BURST,
                                 .paths = paths,
                                 .path = copier->program.module->path,
                                 .destination = copier->destination};
    Instrumenter instrumenter = {
        copier, &options, arena_array(&copier->arena, FunctionPlan, copier->program.regions.count)};
    copier_copy(copier, functions, add_counters, &instrumenter);
    LinkInput input = copier_prepare_link(copier, functions);
    Counting counting = encode_plan(&instrumenter, functions);
    input.counting = arena_copy(&copier->arena, &counting, 1, sizeof counting);
    return input;
}
