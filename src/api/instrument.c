#include "api/instrument.h"

#include <pthread.h>

#include "api/batches.h"
#include "api/callbacks.h"
#include "api/noted_functions.h"
#include "rewrite/settle.h"
#include "rewrite/unchecked.h"
#include "weave/duties.h"

/* The host has one module on show at a time, and the routines are found for one. */
static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
static Routines *routines;
static ToolGuide guide;

void tool_set_guide(ToolGuide new_guide)
{
    guide = new_guide;
}

static bool tool_failure(Error *err)
{
    *err = host.failure;
    return false;
}

static bool prepare_routines(Error *err)
{
    if (!routines)
        routines = routines_open(host.object, host.name, err);
    if (!routines) {
        host_fail("%s", err->message);
        return tool_failure(err);
    }
    routines_begin_module(routines);
    return true;
}

/* For a tool that has no callbacks for code, in a process. */
static bool only_take_notes(const Module *module, hone_module *handle, Overlay *overlay,
                            RewriteSummary *summary, Error *err)
{
    Inspection inspection = {.handle = handle, .module = module};
    inspection_begin(&inspection);
    NotedFunctions functions = note_declared_functions(module, &inspection.arena);
    host_module_set_functions(handle, &functions);
    host_module_begin(handle);
    bool ok = show_module(&inspection);
    *overlay = (Overlay){.purpose = OVERLAY_INSTRUMENTED};
    overlay->live.plan = host_module_end(handle, &functions, &overlay->arena, err);
    *summary = (RewriteSummary){.function_count = functions.count};
    inspection_end(&inspection);
    if (!ok)
        arena_free(&overlay->arena);
    return ok || tool_failure(err);
}

/* For a helper, which has no requests, and for a caller that needs more checks. */
static Reason weave_late(void *context, Function *function, Arena *kept)
{
    (void)kept;
    const Instrumenter *instrumenter = context;
    Requests requests = {0};
    if (instrumenter->requests)
        requests = instrumenter->requests[region_number(function->program, function->entry)];
    return weave_function(function, &requests, &instrumenter->weave);
}

/* Afterwards the copier has reasons only for the functions that the tool is missing. */
static LinkInput settle(Instrumenter *instrumenter, RewriteSummary *summary)
{
    Copier *copier = &instrumenter->copier;
    LinkInput input;
    do {
        copier_copy_helpers(copier, weave_late, instrumenter);
        input = copier_settle(copier);
    } while (instrumenter->requests && recopy_unchecked_callers(copier, weave_late, instrumenter));
    bool misses_code = tool_visits_code() || instrumenter->weave.shows_system_calls;
    *summary = (RewriteSummary){.function_count = copier->program.functions.count,
                                .moved_count = input.copy_count};
    VEC_EACH (number, &copier->program.functions) {
        if (instrumenter->is_hidden[*number])
            copier->reasons[*number] = REASON_NOT_SELECTED;
        if (instrumenter->is_passed_over[*number] || !misses_code)
            copier->reasons[*number] = REASON_NONE;
        summary->left_alone[copier->reasons[*number]] += copier->reasons[*number] != REASON_NONE;
    }
    return input;
}

static bool binds_lazily(const Module *module)
{
    if (module_dynamic_tag(module, DT_BIND_NOW) ||
        (module_dynamic_value(module, DT_FLAGS) & DF_BIND_NOW) ||
        (module_dynamic_value(module, DT_FLAGS_1) & DF_1_NOW))
        return false;
    VEC_EACH (relocation, &module->relocations)
        if (relocation->kind == RELOCATION_PLT_SLOT)
            return true;
    return false;
}

static bool end_module(Instrumenter *instrumenter, const ToolOptions *options, Bytes *cargo,
                       Error *err)
{
    Copier *copier = &instrumenter->copier;
    note_reasons(&instrumenter->noted, &copier->program, copier->reasons);
    if (binds_lazily(copier->program.module))
        host_module_note_lazy_binding(instrumenter->inspection.handle);
    *cargo =
        host_module_end(instrumenter->inspection.handle, &instrumenter->noted, &copier->arena, err);
    if (host.has_failed)
        return tool_failure(err);
    if (!options->pack)
        return true;
    if (cargo->size)
        *cargo = options->pack(*cargo, &copier->arena, err);
    return cargo->size > 0;
}

static void tell_guide(void *reasons)
{
    guide.settled(reasons);
}

static bool instrument_and_link(Instrumenter *instrumenter, const ToolOptions *options,
                                Overlay *overlay, RewriteSummary *summary, Error *err)
{
    hone_module *handle = instrumenter->inspection.handle;
    Tooling tooling = {.config = host.config};
    LinkInput input = {0};
    Copier *copier = &instrumenter->copier;
    instrumenter->noted = note_surveyed_functions(&copier->program, &copier->arena);
    host_module_set_functions(handle, &instrumenter->noted);
    host_module_begin(handle);
    if (show_module(&instrumenter->inspection) && instrument_functions(instrumenter))
        input = settle(instrumenter, summary);
    if (guide.settled)
        host_guard(STAGE_CODE, "callbacks for code", tell_guide, copier->reasons);
    if (!end_module(instrumenter, options, &tooling.cargo, err))
        return false;
    tooling.counter_count = host_module_counter_count(handle);
    if (instrumenter->routines)
        tooling.routines = routines_for_link(instrumenter->routines);
    input.tooling = &tooling;
    return link_overlay(&input, overlay, err);
}

static WeaveOptions weave_options(const Copier *copier)
{
    bool has_system_callbacks = host_has_callbacks(ON_SYSTEM_CALL, ON_SYSTEM_RETURN);
    bool has_thread_callbacks = host_has_callbacks(ON_THREAD_START, ON_FORK);
    return (WeaveOptions){
        .way = copier->destination.way,
        .uses_windows = host.uses_windows,
        .marks_returns = host.marks_returns,
        .shows_system_calls = copier->destination.way == INTO_FILE && has_system_callbacks,
        .shows_threads = has_system_callbacks || has_thread_callbacks,
        .reasons = copier->reasons,
    };
}

static void select_functions(Instrumenter *instrumenter, const Patterns *patterns)
{
    Copier *copier = &instrumenter->copier;
    Program *program = &copier->program;
    bool *is_hidden = arena_array(&copier->arena, bool, program->regions.count);
    VEC_EACH (number, &program->functions)
        is_hidden[*number] = !program->regions.items[*number].reason;
    copier_select(copier, patterns);
    VEC_EACH (number, &program->functions) {
        Region *entry = &program->regions.items[*number];
        is_hidden[*number] &= entry->reason && region_may_lock(program, entry);
        if (is_hidden[*number])
            entry->reason = REASON_NONE;
    }
    instrumenter->is_hidden = is_hidden;
}

static bool rewrite(const Module *module, hone_module *handle, const ToolOptions *options,
                    Overlay *overlay, RewriteSummary *summary, Error *err)
{
    Instrumenter instrumenter = {0};
    Copier *copier = &instrumenter.copier;
    if ((tool_visits_code() && !prepare_routines(err)) ||
        !copier_open(copier, module, options->destination, program_survey_with_stubs, err))
        return false;
    if (options->pack && host.uses_windows && copier->program.uses_gs) {
        copier_close(copier);
        return error_set(err, "%s uses the GS register, which tool %s needs for its threads",
                         module->path, host.name);
    }
    select_functions(&instrumenter, &options->functions);
    instrumenter.routines = routines;
    instrumenter.weave = weave_options(copier);
    instrumenter.is_passed_over = arena_array(&copier->arena, bool, copier->program.regions.count);
    if (options->destination.way == INTO_FILE && host.uses_windows) {
        mark_unchecked_functions(copier);
        instrumenter.requests =
            arena_array(&copier->arena, Requests, copier->program.regions.count);
    }
    instrumenter.inspection =
        (Inspection){.handle = handle, .module = module, .program = &copier->program};
    inspection_begin(&instrumenter.inspection);
    bool ok = instrument_and_link(&instrumenter, options, overlay, summary, err);
    inspection_end(&instrumenter.inspection);
    copier_close(copier);
    return ok;
}

static bool needs_survey(const Module *module)
{
    return guide.wants ? guide.wants(module) : tool_visits_code();
}

bool instrument_with_tool(const Module *module, hone_module *handle, const ToolOptions *options,
                          Overlay *overlay, RewriteSummary *summary, Error *err)
{
    if (host.has_failed)
        return tool_failure(err);
    pthread_mutex_lock(&turn);
    bool ok = needs_survey(module) || options->destination.way == INTO_FILE
                  ? rewrite(module, handle, options, overlay, summary, err)
                  : only_take_notes(module, handle, overlay, summary, err);
    pthread_mutex_unlock(&turn);
    return ok;
}
