#include "report/selection.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "base/parallel.h"
#include "report/names.h"
#include "study/address_names.h"

enum { FUNCTIONS_NAMED = 4, NAME_BYTES_SHOWN = 140 };

typedef struct {
    const ProfileModule *module;
    const Patterns *patterns;
    bool *matches;
} Matching;

static void match_function(void *context, uint32_t worker, uint32_t index)
{
    (void)worker;
    const Matching *matching = context;
    const ProfileFunction *function = &matching->module->functions.items[index];
    matching->matches[index] =
        patterns_match_function(matching->patterns, function->name, function->address);
}

/* Demangling a large module's names takes a while. */
static bool *match_functions(const ProfileModule *module, const Patterns *patterns, Arena *arena)
{
    Matching matching = {module, patterns, arena_array(arena, bool, module->functions.count)};
    parallel_for(module->functions.count, match_function, &matching);
    return matching.matches;
}

bool select_functions(Selection *selection, const Study *study, Patterns modules,
                      Patterns functions, Arena *arena, Error *err)
{
    const Profile *profile = &study->profile;
    Coverage coverage =
        cover_source(&study->source, (CoverageChoice){modules, .functions = functions}, arena);
    *selection = (Selection){profile, modules, functions,
                             .has_match = functions.count == 0 || coverage.files.count > 0,
                             .coverage = coverage};
    if (functions.count > 0)
        selection->matches = arena_array(arena, bool *, profile->modules.count);
    for (uint32_t i = 0; i < profile->modules.count; i++) {
        const ProfileModule *module = &profile->modules.items[i];
        if (!is_module_selected(selection, module))
            continue;
        selection->has_module = true;
        if (!selection->matches)
            continue;
        selection->matches[i] = match_functions(module, &functions, arena);
        for (uint32_t j = 0; j < module->functions.count; j++)
            selection->has_match |= selection->matches[i][j];
    }
    return modules.count == 0 || selection->has_module || coverage.has_file ||
           error_set(err, "no module matches --module '%s'; --by module lists them",
                     modules.items[0]);
}

bool is_module_selected(const Selection *selection, const ProfileModule *module)
{
    return patterns_match_file(&selection->modules, module->path);
}

bool is_function_selected(const Selection *selection, uint32_t module,
                          const ProfileFunction *function)
{
    if (!selection->matches)
        return true;
    const ProfileModule *recorded = &selection->profile->modules.items[module];
    const ProfileFunction *same = function_with_entry(recorded, function->address);
    if (same && selection->matches[module])
        return selection->matches[module][same - recorded->functions.items];
    return patterns_match_function(&selection->functions, function->name, function->address);
}

typedef struct {
    const char *wanted;
    uint64_t address;
    bool is_address;
    VEC(FoundFunction) found;
    Arena arena;
} Lookup;

/* Adds the functions of a module that fit in one way. */
typedef void Rule(Lookup *lookup, uint32_t number, const ProfileModule *module);

static void by_symbol(Lookup *lookup, uint32_t number, const ProfileModule *module)
{
    VEC_EACH (function, &module->functions)
        if (function->name && strcmp(function->name, lookup->wanted) == 0)
            vec_push(&lookup->arena, &lookup->found, (FoundFunction){number, function});
}

static void by_entry(Lookup *lookup, uint32_t number, const ProfileModule *module)
{
    const ProfileFunction *function = function_with_entry(module, lookup->address);
    if (function && lookup->is_address)
        vec_push(&lookup->arena, &lookup->found, (FoundFunction){number, function});
}

static void by_pattern(Lookup *lookup, uint32_t number, const ProfileModule *module)
{
    const bool *matches =
        match_functions(module, &(Patterns){&lookup->wanted, 1, 1}, &lookup->arena);
    for (uint32_t i = 0; i < module->functions.count; i++)
        if (matches[i])
            vec_push(&lookup->arena, &lookup->found,
                     (FoundFunction){number, &module->functions.items[i]});
}

static const ProfileFunction *function_with_block_at(const ProfileModule *module, uint64_t address)
{
    VEC_EACH (function, &module->functions)
        VEC_EACH (block, &function->blocks)
            if (range_contains((AddressRange){block->address, profile_block_end(block)}, address))
                return function;
    return NULL;
}

/* A cold fragment lies outside its function's own bytes. */
static void by_inner_address(Lookup *lookup, uint32_t number, const ProfileModule *module)
{
    if (!lookup->is_address)
        return;
    const ProfileFunction *function = function_holding(module, lookup->address);
    if (!function)
        function = function_with_block_at(module, lookup->address);
    if (function)
        vec_push(&lookup->arena, &lookup->found, (FoundFunction){number, function});
}

/* Samples name only the functions that they hit, so the binary's others are the last resort. */
static void look_up(Lookup *lookup, Study *study, const Selection *selection, bool in_binaries)
{
    static Rule *const rules[] = {by_symbol, by_entry, by_inner_address, by_pattern};
    for (size_t rule = 0; rule < COUNT(rules) && lookup->found.count == 0; rule++)
        for (uint32_t i = 0; i < study->profile.modules.count; i++) {
            const ProfileModule *module = &study->profile.modules.items[i];
            if (!is_module_selected(selection, module) || !study_is_best(study, i))
                continue;
            if (in_binaries)
                module =
                    module->mode == PROFILE_SAMPLE ? study_graphs(study, i, CODE_THAT_RAN) : NULL;
            if (module)
                rules[rule](lookup, i, module);
        }
}

static int compare_hottest_first(const void *left, const void *right)
{
    const FoundFunction *a = left, *b = right;
    int order = compare_numbers(function_cost(b->function), function_cost(a->function));
    if (order == 0)
        order = compare_numbers(a->module, b->module);
    return order ? order : compare_numbers(a->function->address, b->function->address);
}

static bool refuse_several(Lookup *lookup, const Profile *profile, Error *err)
{
    Arena *arena = &lookup->arena;
    const char *list = "";
    vec_sort(&lookup->found, compare_hottest_first);
    for (uint32_t i = 0; i < MIN(lookup->found.count, FUNCTIONS_NAMED); i++) {
        const ProfileFunction *function = lookup->found.items[i].function;
        const char *path = profile->modules.items[lookup->found.items[i].module].path;
        list =
            arena_printf(arena, "%s%s%.*s at 0x%" PRIx64 " in %s", list, i ? "; " : "",
                         NAME_BYTES_SHOWN, display_name(arena, function->name, function->address),
                         function->address, basename(path));
    }
    return error_set(err,
                     "'%s' fits %u functions; choose one by its address or with --module: %s%s",
                     lookup->wanted, lookup->found.count, list,
                     lookup->found.count > FUNCTIONS_NAMED ? "; ..." : "");
}

bool find_function(Study *study, const Selection *selection, const char *wanted,
                   FoundFunction *found, Error *err)
{
    char *end;
    errno = 0;
    Lookup lookup = {.wanted = wanted, .address = strtoull(wanted, &end, 16)};
    /* Names such as `add` are hexadecimal too, but no name starts with a digit. */
    lookup.is_address = isdigit((unsigned char)*wanted) && !*end && errno == 0;
    look_up(&lookup, study, selection, false);
    look_up(&lookup, study, selection, true);
    bool ok = lookup.found.count == 1;
    if (ok)
        *found = lookup.found.items[0];
    else if (lookup.found.count > 1)
        refuse_several(&lookup, &study->profile, err);
    else
        error_set(err, "no function has the name or address '%s'; --by function lists them",
                  wanted);
    arena_free(&lookup.arena);
    return ok;
}
