#include "study/study.h"

#include <errno.h>
#include <string.h>

#include "base/out_of_memory.h"
#include "debug/debug_symbols.h"
#include "debug/paths.h"
#include "rewrite/describer.h"
#include "rewrite/inferred.h"
#include "study/guessed_names.h"

enum { FUNCTIONS_PER_SCRAP = 1000 };

typedef enum { NOT_TRIED, FOUND, MISSING } Attempt;

/* A file that was recorded in several modes keeps all but the graphs with the best of them. */
struct StudiedModule {
    StudiedModule *file;
    Attempt binary_attempt, source_attempt;
    const char *untold; /* why the binary is missing, until somebody asks for it */
    const char *lack;
    bool is_given; /* with --binary */
    Module binary;
    SourceMap source;
    bool tried_debug_symbols;
    SymbolVec debug_symbols;
    IndexMap made_up; /* the addresses of functions with guessed names */
    const ProfileModule *graphs[ALL_CODE + 1];
};

static const ProfileModule *counts_of(const Study *study, const StudiedModule *studied)
{
    return &study->profile.modules.items[studied - study->modules];
}

/* Of twins, the larger has the symbols. */
static void take_binary(StudiedModule *file, Module *binary)
{
    if (binary->file.size <= file->binary.file.size) {
        module_close(binary);
        return;
    }
    module_close(&file->binary);
    file->binary = *binary;
    file->binary_attempt = FOUND;
    file->is_given = true;
}

static bool take_given_file(Study *study, const char *path, Error *err)
{
    Module binary;
    uint8_t identity[MODULE_IDENTITY_BYTES];
    if (!module_open(&binary, path, err))
        return false;
    module_identity(&binary, identity);
    const ProfileModule *counts = profile_find_module(&study->profile, identity);
    if (!counts) {
        module_close(&binary);
        return error_set(err, "%s: is not a build that the profile has", path);
    }
    take_binary(&study->modules[counts - study->profile.modules.items], &binary);
    return true;
}

static bool take_given_folder(Study *study, const char *path, Error *err)
{
    bool any = false;
    for (uint32_t i = 0; i < study->profile.modules.count; i++) {
        const ProfileModule *counts = &study->profile.modules.items[i];
        Module binary;
        if (study_is_best(study, i) &&
            find_binary_in(path, counts->path, counts->identity, &binary, err)) {
            take_binary(&study->modules[i], &binary);
            any = true;
        }
    }
    return any || error_set(err, "%s: holds no build that the profile has", path);
}

static void take_given_binaries(Study *study)
{
    VEC_EACH (path, &study->search.binaries) {
        Error err;
        if (!(path_is_folder(*path) ? take_given_folder : take_given_file)(study, *path, &err)) {
            error_wrap(&err, "ignoring --binary");
            study->refusal = arena_printf(&study->arena, "%s", err.message);
            study->notify(err.message);
        }
    }
}

static const Module *find_quietly(Study *study, StudiedModule *file)
{
    const ProfileModule *counts = counts_of(study, file);
    Error err;
    if (file->binary_attempt == NOT_TRIED) {
        errno = 0;
        bool ok = find_binary(&(Search){0}, counts->path, counts->identity, &file->binary, &err);
        if (!ok && errno == ENOMEM)
            run_out_of_memory();
        file->binary_attempt = ok ? FOUND : MISSING;
        file->untold = ok ? NULL : arena_printf(&study->arena, "%s", err.message);
    }
    return file->binary_attempt == FOUND ? &file->binary : NULL;
}

static const char *symbol_at(Study *study, StudiedModule *file, uint64_t address)
{
    const Symbol *own = module_function_at(&file->binary, address);
    if (own && own->name[0])
        return own->name;
    if (!file->tried_debug_symbols)
        file->debug_symbols = read_debug_symbols(&study->search, &file->binary, &study->arena);
    file->tried_debug_symbols = true;
    return debug_symbol_at(&file->debug_symbols, address);
}

/* Even a module with symbols has nameless scraps, which are no reason to read a large file. */
static bool lacks_names(const ProfileModule *module)
{
    uint64_t nameless = 0;
    VEC_EACH (function, &module->functions) {
        if (!function->name && (function_cost(function) || module->mode == PROFILE_SAMPLE))
            return true;
        nameless += !function->name;
    }
    return nameless * FUNCTIONS_PER_SCRAP > module->functions.count;
}

static void name_functions(Study *study, StudiedModule *file, ProfileModule *module)
{
    if (!lacks_names(module) || !find_quietly(study, file))
        return;
    Guesser guesser;
    guesser_open(&guesser, &file->binary, &study->arena);
    VEC_EACH (function, &module->functions) {
        if (function->name || (function->name = symbol_at(study, file, function->address)))
            continue;
        function->name = guess_name(&guesser, function->address, function->size);
        if (function->name)
            map_put(&study->arena, &file->made_up, function->address, 0);
    }
    guesser_close(&guesser);
}

bool study_open(Study *study, const char *path, Search search, void (*notify)(const char *line),
                Error *err)
{
    *study = (Study){.search = search, .notify = notify};
    Profile *profile = &study->profile;
    if (!profile_read(profile, path, err))
        return false;
    study->modules = arena_array(&study->arena, StudiedModule, profile->modules.count);
    for (uint32_t i = 0; i < profile->modules.count; i++) {
        const ProfileModule *best =
            profile_find_module(profile, profile->modules.items[i].identity);
        study->modules[i].file = &study->modules[best - profile->modules.items];
    }
    study->source = sum_source(profile, &study->search, &study->arena);
    take_given_binaries(study);
    for (uint32_t i = 0; i < profile->modules.count; i++)
        name_functions(study, study->modules[i].file, &profile->modules.items[i]);
    return true;
}

void study_close(Study *study)
{
    for (uint32_t i = 0; i < study->profile.modules.count; i++) {
        source_map_free(&study->modules[i].source);
        module_close(&study->modules[i].binary);
    }
    profile_free(&study->profile);
    arena_free(&study->arena);
}

bool study_is_best(const Study *study, uint32_t module)
{
    return study->modules[module].file == &study->modules[module];
}

const char *study_symbol(const Study *study, uint32_t module, const ProfileFunction *function)
{
    const IndexMap *made_up = &study->modules[module].file->made_up;
    return map_get(made_up, function->address) == NO_INDEX ? function->name : NULL;
}

void study_tell_of_lack(Study *study, uint32_t module, const char *message)
{
    StudiedModule *file = study->modules[module].file;
    if (!file->lack)
        file->lack = arena_printf(&study->arena, "%s", message);
    study->notify(message);
}

const char *study_lack(const Study *study, uint32_t module)
{
    const StudiedModule *file = study->modules[module].file;
    return file->lack && !file->is_given && study->refusal ? study->refusal : file->lack;
}

static Attempt outcome(Study *study, uint32_t module, bool ok, const Error *err)
{
    if (!ok)
        study_tell_of_lack(study, module, err->message);
    return ok ? FOUND : MISSING;
}

const Module *study_binary(Study *study, uint32_t module)
{
    StudiedModule *file = study->modules[module].file;
    const Module *binary = find_quietly(study, file);
    if (file->untold)
        study_tell_of_lack(study, module, file->untold);
    file->untold = NULL;
    return binary;
}

/* A function's entry stands for the code that follows it, but not for code that it shares. */
static void add_code_that_ran(const ProfileFunction *function, AddressVec *addresses, Arena *arena)
{
    if (function_cost(function) || function->blocks.count || function->ranges.count)
        vec_push(arena, addresses, function->address);
    VEC_EACH (block, &function->blocks)
        if (block->count && block->address - function->address >= function->size)
            vec_push(arena, addresses, block->address);
    VEC_EACH (sample, &function->samples)
        vec_push(arena, addresses, sample->address);
}

static AddressVec addresses_that_ran(Study *study, const StudiedModule *file)
{
    AddressVec addresses = {0};
    for (uint32_t i = 0; i < study->profile.modules.count; i++)
        if (study->modules[i].file == file)
            VEC_EACH (function, &study->profile.modules.items[i].functions)
                add_code_that_ran(function, &addresses, &study->arena);
    VEC_EACH (frame, &study->profile.frames)
        if (frame->module != NO_INDEX && study->modules[frame->module].file == file)
            vec_push(&study->arena, &addresses, frame->address);
    addresses_sort_unique(&addresses);
    return addresses;
}

const SourceMap *study_source(Study *study, uint32_t module, Extent extent)
{
    StudiedModule *file = study->modules[module].file;
    if (file->source_attempt == NOT_TRIED && study_binary(study, module)) {
        AddressVec ran = addresses_that_ran(study, file);
        Error err;
        bool ok = source_map_read(&file->source, &study->search, &file->binary,
                                  extent == ALL_CODE ? NULL : &ran, &err);
        file->source_attempt = outcome(study, module, ok, &err);
        if (file->source.warning)
            study_tell_of_lack(study, module, file->source.warning);
    }
    return file->source_attempt == FOUND ? &file->source : NULL;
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
        outcome(study, module,
                infer_module(&study->profile, counts, binary, inferred, &study->arena, &err),
                &err) == MISSING)
        return counts->mode == PROFILE_BURST ? counts : NULL;
    VEC_EACH (function, &inferred->functions) {
        const ProfileFunction *recorded = function_with_entry(counts, function->address);
        function->name = recorded && recorded->name ? recorded->name : function->name;
        function->reason = recorded && recorded->reason ? recorded->reason : function->reason;
    }
    name_functions(study, study->modules[module].file, inferred);
    return inferred;
}

static bool has_source(const SourceMap *source, const ProfileFunction *function)
{
    const SourceRow *row = source_rows_from(source, function->address);
    return row != source->rows.items + source->rows.count &&
           row->range.start < function->address + function->size;
}

static bool needs_graph(const SourceMap *source, const ProfileFunction *function)
{
    return function && !function->reason && !function->blocks.count && has_source(source, function);
}

static const ProfileModule *add_idle_graphs(Study *study, uint32_t module, const SourceMap *source,
                                            const ProfileModule *ran)
{
    const Module *binary = study_binary(study, module);
    Describer describer;
    Error err;
    if (outcome(study, module, describer_open(&describer, binary, &study->arena, &err), &err) ==
        MISSING)
        return ran;
    ProfileModule *all = arena_copy(&study->arena, ran, 1, sizeof *ran);
    IndexVec idle = {0};
    for (uint32_t i = 0; i < describer.module.functions.count; i++) {
        const ProfileFunction *known =
            function_with_entry(ran, describer.module.functions.items[i].address);
        if (needs_graph(source, known))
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
    if (extent == ALL_CODE && !graphs[ALL_CODE] && graphs[CODE_THAT_RAN]) {
        const SourceMap *source = study_source(study, module, ALL_CODE);
        graphs[ALL_CODE] = source ? add_idle_graphs(study, module, source, graphs[CODE_THAT_RAN])
                                  : graphs[CODE_THAT_RAN];
    }
    return graphs[extent];
}
