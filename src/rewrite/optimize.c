/* optimize.c - copies the functions that ran, and orders them by their calls. */
#include "code/constant_data.h"
#include "code/lift.h"
#include "passes/heads.h"
#include "passes/pipelines.h"
#include "passes/providers.h"
#include "profile/graph_index.h"
#include "rewrite/call_order.h"
#include "rewrite/marks.h"
#include "rewrite/module_passes.h"
#include "rewrite/originals.h"
#include "rewrite/sampled.h"
#include "rewrite/versions.h"
#include "rewrite/waves.h"

typedef struct {
    Copier *copier;
    Wish *const *wishes; /* only for a version */
    PassManager manager;
    const ProfileModule *module;
    const ProfileFunction **profiles; /* by region number; NULL unless the function ran */
    bool *is_head_wanted;
    const Head **new_heads, **heads; /* a wave's are shown only to later waves */
    IndexVec moved;
    CallSummary *summaries; /* by region number */
    uint64_t spared_branches;
} Optimizer;

static Reason run_passes(Optimizer *optimizer, Function *function, const ProfileFunction *profile,
                         const Wish *wish)
{
    if (!wish || !wish->pipeline)
        return optimize_function(&optimizer->manager, function, profile, wish);
    PassManager manager;
    PassLog unread = {0};
    manager_open(&manager, wish->pipeline, optimizer->manager.view, function->program, &unread);
    Reason reason = optimize_function(&manager, function, profile, wish);
    VEC_EACH (fault, &manager.faults)
        manager_note_fault(&optimizer->manager, *fault);
    arena_free(&unread.arena);
    return reason;
}

static Reason optimize(void *context, Function *function, Arena *kept)
{
    Optimizer *optimizer = context;
    uint32_t number = region_number(function->program, function->entry);
    const ProfileFunction *profile = optimizer->profiles[number];
    /* Symbols cut up code that has no unwind entries, so a stripped twin may end it elsewhere. */
    const Region *entry = function->entry;
    if (entry->end - entry->start == profile->size &&
        region_hash(function->program, entry, function->decoder) != profile->hash)
        return REASON_PROFILE_MISMATCH;
    Reason reason = run_passes(optimizer, function, profile,
                               optimizer->wishes ? optimizer->wishes[number] : NULL);
    if (!reason && optimizer->heads && optimizer->is_head_wanted[number])
        optimizer->new_heads[number] = take_head(function, kept);
    optimizer->summaries[number] = summarize_calls(function, kept);
    optimizer->summaries[number].has_head = optimizer->heads && optimizer->new_heads[number];
    return reason;
}

static IndexVec find_functions(Optimizer *optimizer, RewriteSummary *summary)
{
    Copier *copier = optimizer->copier;
    IndexVec ran = {0};
    VEC_EACH (profile, &optimizer->module->functions) {
        const Region *entry = program_entry_at(&copier->program, profile->address);
        if (profile->reason) {
            summary->left_alone[reason_from_name(profile->reason)]++;
        } else if (profile->instructions_run && !entry) {
            summary->left_alone[REASON_PROFILE_MISMATCH]++;
        } else if (profile->instructions_run) {
            optimizer->profiles[region_number(&copier->program, entry)] = profile;
            vec_push(&copier->arena, &ran, region_number(&copier->program, entry));
        }
    }
    if (optimizer->module->functions.count == 0)
        VEC_EACH (number, &copier->program.functions)
            summary->left_alone[copier->reasons[*number]] +=
                copier->reasons[*number] != REASON_NONE;
    return ran;
}

static void copy_callees_first(Optimizer *optimizer, const IndexVec *functions)
{
    Copier *copier = optimizer->copier;
    uint32_t count = copier->program.regions.count;
    optimizer->is_head_wanted = arena_array(&copier->arena, bool, count);
    optimizer->new_heads = arena_array(&copier->arena, const Head *, count);
    optimizer->manager.view.heads = optimizer->heads =
        arena_array(&copier->arena, const Head *, count);
    Waves waves = plan_waves(&copier->program, functions, optimizer->profiles,
                             &optimizer->manager.view, optimizer->is_head_wanted, &copier->arena);
    VEC_EACH (wave, &waves) {
        copier_copy(copier, wave, optimize, optimizer);
        VEC_EACH (number, wave)
            optimizer->heads[*number] =
                copier->copies[*number] ? optimizer->new_heads[*number] : NULL;
    }
}

static bool may_inline(const Optimizer *optimizer, const IndexVec *functions)
{
    VEC_EACH (number, functions)
        if (optimizer->wishes && optimizer->wishes[*number]->pipeline)
            return true;
    return manager_may_inline(&optimizer->manager);
}

/* A function with marks is copied anew afterwards, so with those nothing can be inlined. */
static IndexVec copy_counted_functions(Optimizer *optimizer, bool has_marks,
                                       RewriteSummary *summary)
{
    IndexVec ran = find_functions(optimizer, summary);
    optimizer->manager.view.spares =
        find_spares(&optimizer->copier->program, &optimizer->copier->arena);
    optimizer->manager.view.constant_data = find_constant_data(&optimizer->copier->program);
    if (!has_marks && may_inline(optimizer, &ran))
        copy_callees_first(optimizer, &ran);
    else
        copier_copy(optimizer->copier, &ran, optimize, optimizer);
    return ran;
}

static IndexVec order_copies(Optimizer *optimizer)
{
    PassManager *manager = &optimizer->manager;
    if (optimizer->module->mode == PROFILE_COVER ||
        !manager_allows(manager, &ORDER_FUNCTIONS, NULL))
        return optimizer->moved;
    uint64_t start = manager_clock(manager);
    IndexVec order = order_by_calls(&optimizer->copier->program, &optimizer->moved,
                                    optimizer->summaries, &optimizer->copier->arena);
    VEC_EACH (number, &order)
        manager_changed(manager, &ORDER_FUNCTIONS, 1, optimizer->summaries[*number].entries);
    manager_spent(manager, &ORDER_FUNCTIONS, start);
    return order;
}

static uint64_t taken_branches(const ProfileFunction *profile)
{
    uint64_t taken = 0;
    VEC_EACH (edge, &profile->edges)
        taken += edge_is_taken(profile, edge) ? edge->count : 0;
    VEC_EACH (block, &profile->blocks)
        taken += block->end == PROFILE_END_TAIL_CALL && block->callee && block->instruction_count
                     ? block->count
                     : 0;
    return taken;
}

static void note_outcome(Optimizer *optimizer, uint32_t number, RewriteSummary *summary)
{
    Copier *copier = optimizer->copier;
    const ProfileFunction *profile = optimizer->profiles[number];
    const Copy *copy = copier->copies[number];
    if (summary->mode == PROFILE_EXACT || summary->mode == PROFILE_BURST) {
        uint64_t taken = taken_branches(profile);
        summary->taken_branches_before += taken;
        summary->taken_branches_after += copy ? copy->taken_branches : taken;
        optimizer->spared_branches += copy ? copy->spared_branches : 0;
    }
    if (!copy) {
        summary->left_alone[copier->reasons[number]]++;
        return;
    }
    summary->moved_count++;
    vec_push(&copier->arena, &optimizer->moved, number);
    summary->instructions_moved += profile->instructions_run + profile->sample_count;
    summary->original_bytes += profile->size;
    summary->hot_bytes += copy->parts[PART_HOT].size;
    summary->cold_bytes += copy->parts[PART_WARM].size + copy->parts[PART_COLD].size;
}

static void run_module_passes(Optimizer *optimizer, LinkInput *input)
{
    static const struct {
        const Pass *pass;
        void (*run)(ModuleRun *run);
    } steps[] = {{&DIRECT_POINTERS, direct_pointers},
                 {&MERGE_FUNCTIONS, merge_functions},
                 {&MERGE_COLD, merge_cold_parts}};
    ModuleRun run = {optimizer->copier, &optimizer->manager, optimizer->profiles, input};
    for (size_t i = 0; i < COUNT(steps); i++) {
        if (!manager_allows(run.manager, steps[i].pass, NULL))
            continue;
        uint64_t start = manager_clock(run.manager);
        steps[i].run(&run);
        manager_spent(run.manager, steps[i].pass, start);
    }
}

static bool link_copies(Optimizer *optimizer, OptimizeOptions options, Overlay *overlay,
                        RewriteSummary *summary, Error *err)
{
    Copier *copier = optimizer->copier;
    IndexVec order = order_copies(optimizer);
    if (options.marks) {
        Optimized optimized = {optimizer->module, optimizer->profiles, order};
        copier->program.trusts_frames = true;
        return link_optimized_with_marks(copier, &optimized, overlay, options.marks, err);
    }
    LinkInput input = copier_prepare_link(copier, &order);
    run_module_passes(optimizer, &input);
    summary->trap_bytes = options.traps ? plan_traps(copier, &input) : 0;
    return link_overlay(&input, overlay, err);
}

static Optimizer optimizer_for(Copier *copier, const ProfileModule *profile)
{
    uint32_t count = copier->program.regions.count;
    return (Optimizer){.copier = copier,
                       .module = profile,
                       .profiles = arena_array(&copier->arena, const ProfileFunction *, count),
                       .summaries = arena_array(&copier->arena, CallSummary, count)};
}

bool optimize_module(const Profile *whole, const Module *module, const ProfileModule *profile,
                     OptimizeOptions options, Overlay *overlay, RewriteSummary *summary, Error *err)
{
    Copier own, *copier = &own;
    if (!copier_open(copier, module, options.destination,
                     options.marks ? program_survey_by_frames : program_survey, err))
        return false;
    copier->program.trusts_frames = false; /* Only a function with marks is surely a compiler's. */
    Optimizer optimizer = optimizer_for(copier, profile);
    *summary = (RewriteSummary){.function_count = copier->program.functions.count,
                                .mode = profile->mode,
                                .instructions_measured = profile->mode == PROFILE_SAMPLE
                                                             ? profile->sample_count
                                                             : profile->instructions_run};

    Pipeline pipeline = options.pipeline ? *options.pipeline : default_pipeline();
    PassLog unread = {0};
    manager_open(&optimizer.manager, &pipeline, module_view(profile), &copier->program,
                 options.log ? options.log : &unread);
    optimizer.manager.view.providers = options.providers;
    copier->is_serial = added_pass_count() > 0; /* A tool's pass may keep state. */
    copier->keeps_end_branches = options.destination.way == INTO_FILE && !options.marks &&
                                 module->position_independent &&
                                 manager_allows(&optimizer.manager, &DIRECT_POINTERS, NULL);

    IndexVec ran =
        profile->mode == PROFILE_SAMPLE
            ? copy_sampled_functions(copier, &optimizer.manager, whole, profile, optimizer.profiles,
                                     optimizer.summaries, &summary->thin_count)
            : copy_counted_functions(&optimizer, options.marks, summary);
    if (ran.count)
        copier_find_tables(copier, (const void *const *)optimizer.profiles);
    VEC_EACH (number, &ran)
        note_outcome(&optimizer, *number, summary);
    summary->taken_branches_after -= MIN(summary->taken_branches_after, optimizer.spared_branches);
    bool ok = manager_close(&optimizer.manager, err) &&
              link_copies(&optimizer, options, overlay, summary, err);
    if (ok)
        VEC_EACH (binding, &overlay->live.bindings)
            *binding =
                guess_binding(options.providers, module, copier->program.decoders, binding->slot);
    arena_free(&unread.arena);
    if (options.survey) {
        *options.survey = copier->program;
        copier->program = (Program){0};
    }
    copier_close(copier);
    return ok;
}

/* A function that is wished for need not have run. */
static ProfileModule keep_wished(Copier *copier, const ProfileModule *profile, Wish *const *wishes)
{
    ProfileModule wished = *profile;
    wished.functions = (__typeof__(wished.functions)){0};
    VEC_EACH (number, &copier->program.functions) {
        uint64_t address = copier->program.regions.items[*number].start;
        const ProfileFunction *known =
            wishes[*number] ? function_with_entry(profile, address) : NULL;
        if (known && known->instructions_run)
            vec_push(&copier->arena, &wished.functions, *known);
        else if (wishes[*number])
            vec_push(&copier->arena, &wished.functions,
                     (ProfileFunction){.address = address, .calls = 1, .instructions_run = 1});
    }
    return wished;
}

bool version_that_optimizes(Copier *copier, const ProfileModule *profile, VersionOptions options,
                            LinkInput *input, Error *err)
{
    ProfileModule wished = keep_wished(copier, profile, options.wishes);
    Optimizer optimizer = optimizer_for(copier, &wished);
    RewriteSummary summary = {0};
    PassLog unread = {0};
    optimizer.wishes = options.wishes;
    copier->is_serial = added_pass_count() > 0;
    manager_open(&optimizer.manager, options.pipeline, module_view(profile), &copier->program,
                 &unread);
    IndexVec ran = copy_counted_functions(&optimizer, false, &summary);
    VEC_EACH (number, &ran)
        note_outcome(&optimizer, *number, &summary);
    bool ok = manager_close(&optimizer.manager, err);
    if (ok) {
        IndexVec order = order_copies(&optimizer);
        options.place(options.context, &order);
        *input = copier_prepare_link(copier, &order);
        run_module_passes(&optimizer, input);
    }
    arena_free(&unread.arena);
    return ok;
}
