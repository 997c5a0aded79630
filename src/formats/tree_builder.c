#include "formats/tree_builder.h"

#include "formats/contexts.h"
#include "formats/placer.h"
#include "study/call_sites.h"

typedef struct {
    SourceTree *tree;
    Study *study;
    TreeReader reader;

    const ProfileModule *graphs;
    Placer *placer;
    Arena scratch;
} Builder;

static void add_call(Builder *builder, const Placement *placement, const ProfiledCall *call)
{
    Placer *placer = builder->placer;
    uint32_t name = placer->callee_name(placer, call->target);
    uint32_t site =
        name == NO_INDEX ? NO_INDEX : placer->call_site(placer, placement->caller, call->site);
    uint32_t body = site == NO_INDEX ? NO_INDEX : tree_body(builder->tree, site, name);
    if (body != NO_INDEX)
        builder->tree->bodies.items[body].calls +=
            (double)call->count * placed_share(placement, call->block);
}

/* gcc would take a direct call's target for that of an indirect call on the same line. */
static void add_calls(Builder *builder, const Placement *placement)
{
    ProfiledCalls calls = find_call_sites(placement->function, &builder->scratch);
    VEC_EACH (call, &calls)
        if (call->target && (builder->reader != FOR_GCC || call_is_indirect(call->kind)))
            add_call(builder, placement, call);
}

/* Bursts and samples miss functions that did run. */
static bool knows_what_never_ran(const ProfileModule *module)
{
    return (module->mode == PROFILE_EXACT || module->mode == PROFILE_COVER) && !module->counts_lost;
}

/* A function's size includes its cold fragments, which lie elsewhere. */
static void place_idle(Builder *builder, const ProfileFunction *function)
{
    ProfileFunction first_part = *function;
    if (function != &vec_last(&builder->graphs->functions))
        first_part.size = MIN(function->size, function[1].address - function->address);
    builder->placer->place(builder->placer, &(Placement){&first_part, NO_INDEX, NULL});
}

static void place_function(Builder *builder, const Placement *placement)
{
    const ProfileFunction *function = placement->function;
    if (function->blocks.count) {
        builder->placer->place(builder->placer, placement);
        add_calls(builder, placement);
    } else if (!function->reason && knows_what_never_ran(builder->graphs)) {
        place_idle(builder, function);
    }
}

/* A context whose call has no site goes to the top, where it adds to its function's base. */
static void place_contexts(Builder *builder, const Contexts *contexts)
{
    const ProfileFunction *functions = builder->graphs->functions.items;
    uint32_t *callers = arena_indexes(&builder->scratch, contexts->count);
    for (uint32_t i = 0; i < contexts->count; i++) {
        const Context *context = &contexts->items[i];
        if (context->caller != NO_INDEX) {
            const ProfileFunction *caller = &functions[contexts->items[context->caller].function];
            callers[i] =
                builder->placer->call_site(builder->placer, callers[context->caller],
                                           last_instruction(&caller->blocks.items[context->block]));
            builder->tree->has_contexts |= callers[i] != NO_INDEX;
        }
        place_function(builder,
                       &(Placement){&functions[context->function], callers[i], context->shares});
    }
}

static void place_module(Builder *builder, uint32_t module, Placer *placer)
{
    const Profile *profile = &builder->study->profile;
    builder->placer = placer;
    builder->graphs = study_graphs(builder->study, module, CODE_THAT_RAN);
    if (!builder->graphs)
        return;
    if (builder->reader != FOR_LLVM) {
        VEC_EACH (function, &builder->graphs->functions)
            place_function(builder, &(Placement){function, NO_INDEX, NULL});
        return;
    }
    Contexts contexts = find_contexts(profile, builder->graphs,
                                      profile->modules.items[module].identity, &builder->scratch);
    place_contexts(builder, &contexts);
}

static void add_by_lines(Builder *builder, uint32_t module, const Module *binary)
{
    bool wants_all = knows_what_never_ran(&builder->study->profile.modules.items[module]);
    const SourceMap *source =
        study_source(builder->study, module, wants_all ? ALL_CODE : CODE_THAT_RAN);
    if (!source)
        return;
    Placer *placer = line_placer(builder->tree, binary, source, builder->reader, &builder->scratch);
    place_module(builder, module, placer);
    line_placer_close(placer);
}

static void add_by_probes(Builder *builder, uint32_t module, const Module *binary)
{
    ProbeMap map;
    Error err;
    if (!module_has_pseudo_probes(binary)) {
        error_set(&err, "%s is left out: it has no pseudo-probes, and other modules do",
                  binary->path);
        study_tell_of_lack(builder->study, module, err.message);
        return;
    }
    const SourceMap *names =
        binary->symbols.count ? NULL : study_source(builder->study, module, ALL_CODE);
    if (probe_map_read(&map, binary, names, &builder->scratch, &err))
        place_module(builder, module, probe_placer(builder->tree, &map, &builder->scratch));
    else
        study_tell_of_lack(builder->study, module, err.message);
}

static const char *why_empty(const SourceTree *tree)
{
    if (tree->has_probes)
        return "no code that ran has usable pseudo-probes";
    return "the debug information has no functions with lines for the code that ran; build with -g";
}

bool build_source_tree(SourceTree *tree, Study *study, const ExportOptions *options,
                       TreeReader reader, Error *err)
{
    *tree = (SourceTree){.counts_passes = reader == FOR_IR};
    Builder builder = {.tree = tree, .study = study, .reader = reader};
    IndexVec modules;
    if (!export_modules(study, options, &modules, err))
        return false;
    VEC_EACH (module, &modules) {
        const Module *binary = study_binary(study, *module);
        tree->has_probes |= binary && reader == FOR_LLVM && module_has_pseudo_probes(binary);
    }
    VEC_EACH (module, &modules) {
        const Module *binary = study_binary(study, *module);
        if (binary)
            (tree->has_probes ? add_by_probes : add_by_lines)(&builder, *module, binary);
        arena_reset(&builder.scratch);
    }
    arena_free(&builder.scratch);
    if (reader == FOR_LLVM)
        tree_limit_corrections(tree);
    return tree_finish(tree) || export_nothing(study, modules.items[0], why_empty(tree), err);
}
