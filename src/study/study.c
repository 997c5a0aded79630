#include "study/study.h"

#include "rewrite/describer.h"
#include "rewrite/inferred.h"

typedef enum { NOT_TRIED, FOUND, MISSING } Attempt;

struct StudiedModule {
    Attempt binary_attempt, source_attempt;
    Module binary;
    SourceMap source;
    const ProfileModule *graphs[ALL_CODE + 1];
};

bool study_open(Study *study, const char *path, Search search, void (*notify)(const char *line),
                Error *err)
{
    *study = (Study){.search = search, .notify = notify};
    if (!profile_read(&study->profile, path, err))
        return false;
    study->modules = arena_array(&study->arena, StudiedModule, study->profile.modules.count);
    return true;
}

void study_close(Study *study)
{
    for (uint32_t i = 0; i < study->profile.modules.count; i++) {
        if (study->modules[i].source_attempt == FOUND)
            source_map_free(&study->modules[i].source);
        if (study->modules[i].binary_attempt == FOUND)
            module_close(&study->modules[i].binary);
    }
    profile_free(&study->profile);
    arena_free(&study->arena);
}

bool study_is_best(const Study *study, uint32_t module)
{
    const ProfileModule *counts = &study->profile.modules.items[module];
    return profile_find_module(&study->profile, counts->identity) == counts;
}

static Attempt outcome(const Study *study, bool ok, const Error *err)
{
    if (!ok)
        study->notify(err->message);
    return ok ? FOUND : MISSING;
}

const Module *study_binary(Study *study, uint32_t module)
{
    const ProfileModule *counts = &study->profile.modules.items[module];
    StudiedModule *studied = &study->modules[module];
    Error err;
    if (studied->binary_attempt == NOT_TRIED)
        studied->binary_attempt = outcome(
            study,
            find_binary(&study->search, counts->path, counts->identity, &studied->binary, &err),
            &err);
    return studied->binary_attempt == FOUND ? &studied->binary : NULL;
}

static AddressVec addresses_that_ran(Study *study, uint32_t module)
{
    AddressVec addresses = {0};
    VEC_EACH (function, &study->profile.modules.items[module].functions) {
        if (function_cost(function) || function->ranges.count)
            vec_push(&study->arena, &addresses, function->address);
    }
    VEC_EACH (frame, &study->profile.frames)
        if (frame->module == module)
            vec_push(&study->arena, &addresses, frame->address);
    addresses_sort_unique(&addresses);
    return addresses;
}

const SourceMap *study_source(Study *study, uint32_t module, Extent extent)
{
    StudiedModule *studied = &study->modules[module];
    Error err;
    if (studied->source_attempt == NOT_TRIED && study_binary(study, module)) {
        AddressVec ran = addresses_that_ran(study, module);
        studied->source_attempt =
            outcome(study,
                    source_map_read(&studied->source, &study->search, &studied->binary,
                                    extent == ALL_CODE ? NULL : &ran, &err),
                    &err);
    }
    return studied->source_attempt == FOUND ? &studied->source : NULL;
}

static const ProfileModule *infer(Study *study, uint32_t module)
{
    const ProfileModule *counts = &study->profile.modules.items[module];
    if (counts->mode == PROFILE_EXACT || counts->mode == PROFILE_COVER)
        return counts;
    const Module *binary = study_binary(study, module);
    ProfileModule *inferred = arena_array(&study->arena, ProfileModule, 1);
    Error err;
    if (!binary ||
        outcome(study, infer_module(&study->profile, counts, binary, inferred, &study->arena, &err),
                &err) == MISSING)
        return counts->mode == PROFILE_BURST ? counts : NULL;
    VEC_EACH (function, &inferred->functions) {
        const ProfileFunction *recorded = function_with_entry(counts, function->address);
        function->name = recorded ? recorded->name : function->name;
        function->reason = recorded && recorded->reason ? recorded->reason : function->reason;
    }
    return inferred;
}

static const ProfileModule *add_idle_graphs(Study *study, const Module *binary,
                                            const ProfileModule *ran)
{
    Describer describer;
    Error err;
    if (outcome(study, describer_open(&describer, binary, &study->arena, &err), &err) == MISSING)
        return ran;
    ProfileModule *all = arena_copy(&study->arena, ran, 1, sizeof *ran);
    IndexVec idle = {0};
    for (uint32_t i = 0; i < describer.module.functions.count; i++) {
        const ProfileFunction *known =
            function_with_entry(ran, describer.module.functions.items[i].address);
        if (known && !known->reason && !known->blocks.count)
            vec_push(&study->arena, &idle, i);
    }
    describer_draw(&describer, &idle, NULL, NULL);
    vec_keep(&study->arena, &all->functions);
    VEC_EACH (function, &all->functions) {
        const ProfileFunction *drawn = function_with_entry(&describer.module, function->address);
        if (drawn && drawn->blocks.count) {
            function->blocks = drawn->blocks;
            function->edges = drawn->edges;
        }
    }
    describer_close(&describer);
    return all;
}

const ProfileModule *study_graphs(Study *study, uint32_t module, Extent extent)
{
    const ProfileModule **graphs = study->modules[module].graphs;
    if (!graphs[CODE_THAT_RAN])
        graphs[CODE_THAT_RAN] = infer(study, module);
    if (extent == ALL_CODE && !graphs[ALL_CODE] && graphs[CODE_THAT_RAN])
        graphs[ALL_CODE] =
            study_binary(study, module)
                ? add_idle_graphs(study, study_binary(study, module), graphs[CODE_THAT_RAN])
                : graphs[CODE_THAT_RAN];
    return graphs[extent];
}
