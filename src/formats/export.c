#include "formats/export.h"

#include <string.h>

typedef struct {
    uint64_t cost;
    uint32_t module;
    bool is_library;
} Candidate;

/* By its name, since the file may be gone. */
static bool is_library(const char *path)
{
    const char *name = basename(path), *suffix = strrchr(name, '.');
    return name[0] == '[' || strstr(name, ".so.") || (suffix && strcmp(suffix, ".so") == 0);
}

static int compare_candidates(const void *a, const void *b)
{
    const Candidate *first = a, *second = b;
    if (first->is_library != second->is_library)
        return first->is_library - second->is_library;
    return first->cost != second->cost ? compare_numbers(second->cost, first->cost)
                                       : compare_numbers(first->module, second->module);
}

bool export_selects(const Study *study, const ExportOptions *options, uint32_t module)
{
    return patterns_match_file(&options->modules, study->profile.modules.items[module].path);
}

static bool has_counts(const ProfileModule *module)
{
    VEC_EACH (function, &module->functions)
        if (function_cost(function) || function->ranges.count || function->branches.count)
            return true;
    return false;
}

static bool selects_only_source(const Study *study, const ExportOptions *options)
{
    for (uint32_t i = 0; i < study->profile.modules.count; i++)
        if (export_selects(study, options, i))
            return false;
    return study->profile.units.count > 0;
}

bool export_modules(Study *study, const ExportOptions *options, IndexVec *modules, Error *err)
{
    VEC(Candidate) candidates = {0};
    for (uint32_t i = 0; i < study->profile.modules.count; i++) {
        const ProfileModule *module = &study->profile.modules.items[i];
        if (export_selects(study, options, i) && study_is_best(study, i) && has_counts(module))
            vec_push(&study->arena, &candidates,
                     (Candidate){module_cost(module), i, is_library(module->path)});
    }
    vec_sort(&candidates, compare_candidates);
    *modules = (IndexVec){0};
    VEC_EACH (candidate, &candidates)
        vec_push(&study->arena, modules, candidate->module);
    if (modules->count == 0 && selects_only_source(study, options))
        error_set(err, "there are only source counts, which go to --format lcov and 'hone cc "
                       "--use'; for counts of a binary, use 'hone record'");
    else if (modules->count == 0)
        error_set(err, "nothing to export: the profile has no counts or samples%s",
                  options->modules.count ? " in the modules that are named" : "");
    return modules->count > 0;
}

bool export_one_module(Study *study, const ExportOptions *options, uint32_t *module, Error *err)
{
    const ProfileModule *all = study->profile.modules.items;
    IndexVec modules;
    if (!export_modules(study, options, &modules, err))
        return false;
    *module = modules.items[0];
    if (modules.count == 1)
        return true;
    if (options->modules.count > 0)
        return error_set(err, "this format describes one binary, but --module matches %s and %s",
                         all[modules.items[0]].path, all[modules.items[1]].path);
    study->notify(arena_printf(&study->arena, "the export is of %s; --module chooses another",
                               all[*module].path));
    return true;
}

bool export_needs_counts(const ProfileModule *module, const char *consumer, Error *err)
{
    return module->mode != PROFILE_COVER ||
           error_set(err,
                     "%s needs to know how often code ran, and %s was recorded with --mode cover; "
                     "record with --mode exact, burst or sample",
                     consumer, module->path);
}

bool export_nothing(const Study *study, uint32_t module, const char *reason, Error *err)
{
    const char *lack = study_lack(study, module);
    return error_set(err, "nothing to export: %s", lack ? lack : reason);
}
