#include "passes/pipelines.h"

#include "code/edit.h"
#include "passes/loop_transfers.h"
#include "passes/milestones.h"
#include "passes/passes.h"

/* A function runs long if it has so many instructions to a call, or fewer but much of the work. */
enum { LONG_CALL = 5000, LONG_CALL_IF_HEAVY = 200, HEAVY_SHARE = 50 };

Reason instrument_function(Function *function, CountingOptions options, const uint8_t *reasons,
                           ProfileFunction *description)
{
    function->counts = true;
    describe_function(function, description);
    estimate_counts(function);
    IndexVec heads = options.is_version ? find_cycle_heads(function) : (IndexVec){0};
    /* Before anything comes between a table's load and its jump. */
    Reason reason = redirect_tables(function);
    if (reason)
        return reason;
    look_up_labels(function);
    if (options.mode == PROFILE_EXACT)
        count_edges(function, description);
    else
        count_directly(function, options.mode, description);
    if (options.paths)
        count_paths(function, description);
    if (options.moves)
        count_moves(function, description);
    record_targets(function, description);
    /* Last, so that each check lands in front of the counters. */
    if (options.checks_threads)
        check_threads(function, reasons);
    if (heads.count)
        add_loop_transfers(function, &heads);
    function_place_new_blocks(function);
    return REASON_NONE;
}

static bool runs_long(const PassManager *manager, const ProfileFunction *profile)
{
    bool is_heavy = profile->instructions_run >= manager->view.instructions / HEAVY_SHARE;
    return profile->instructions_run / (is_heavy ? LONG_CALL_IF_HEAVY : LONG_CALL) >=
           profile->calls;
}

static Reason run_pipeline(PassManager *manager, Function *function, const ProfileFunction *profile,
                           const Wish *wish)
{
    IndexVec heads = {0};
    attach_targets(function, profile);
    if (wish)
        lay_traces(function, wish);
    if (wish && runs_long(manager, profile)) {
        heads = find_cycle_heads(function);
        thin_cycle_heads(function, &heads);
    }
    Reason reason = redirect_tables(function);
    if (reason)
        return reason;
    patch_labels(function);
    if (wish) {
        count_milestones(function, &wish->milestones);
        add_loop_transfers(function, &heads);
    }
    function_place_new_blocks(function);
    manager_run(manager, function, profile);
    return REASON_NONE;
}

static void apply_counts(Function *function, ProfileMode mode, const ProfileFunction *profile)
{
    if (mode == PROFILE_BURST)
        apply_bursts(function, profile);
    else
        apply_profile(function, profile);
}

Reason optimize_function(PassManager *manager, Function *function, const ProfileFunction *profile,
                         const Wish *wish)
{
    apply_counts(function, manager->view.mode, profile);
    return run_pipeline(manager, function, profile, wish);
}

Reason optimize_sampled_function(PassManager *manager, Function *function, const Evidence *evidence,
                                 ProfileFunction *description)
{
    apply_samples(function, evidence);
    *description = describe_entry(function->program, function->entry, function->decoder);
    describe_function(function, description);
    describe_samples(function, evidence, description);
    return run_pipeline(manager, function, description, NULL);
}

ModuleView module_view(const ProfileModule *module)
{
    return (ModuleView){.mode = module->mode,
                        .instructions = module->mode == PROFILE_SAMPLE
                                            ? module->sample_count * INSTRUCTIONS_PER_SAMPLE
                                            : module->instructions_run};
}

Reason convert_function_marks(Function *function, const MarkVariables *variables,
                              const MarkAccesses *accesses, const ProfileModule *module,
                              const ProfileFunction *profile)
{
    /* The blocks that look up a label have no counts. */
    bool is_ordered = profile && function->dispatches.count == function->tables.count;
    if (is_ordered)
        apply_counts(function, module->mode, profile);
    Reason reason = redirect_tables(function);
    if (reason)
        return reason;
    look_up_labels(function);
    convert_marks(function, variables, accesses);
    function_place_new_blocks(function);
    if (is_ordered) {
        ModuleView view = module_view(module);
        PassRun run = {.function = function, .module = &view};
        skip_jumps(&run);
        order_blocks_by_mode(&run);
        align_loops(&run);
    }
    return REASON_NONE;
}
