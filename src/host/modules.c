#include <string.h>
#include <xxhash.h>

#include "base/text.h"
#include "host/internal.h"

enum { IDENTITY_LIMIT = 1 << 24 };

static VEC(ModuleRecord *) records; /* NULL once discarded */
static IndexMap by_identity;
static VEC(hone_module *) known;
static ModuleRecord *visited;

/* Requests are checked against it on other threads, which must not wait for a callback. */
static struct AllowedRoutine {
    uint64_t address;
    const struct AllowedRoutine *next;
} const *_Atomic allowed_routines;

ModuleRecord *module_with_identity(uint64_t identity)
{
    host_lock();
    uint32_t index = map_get(&by_identity, identity);
    ModuleRecord *record = index == NO_INDEX ? NULL : records.items[index];
    host_unlock();
    return record;
}

ModuleRecord *module_record(const hone_module *module, const char *function)
{
    ModuleRecord *record = module_with_identity(handle_number(HANDLE_MODULE, module));
    if (!record)
        guard_bad_handle(function, module, "module");
    return record;
}

ModuleRecord *visited_module(void)
{
    return visited;
}

static void register_module(ModuleRecord *record, uint64_t hash)
{
    uint32_t identity = hash % IDENTITY_LIMIT;
    while (identity == 0 || module_with_identity(identity))
        identity = (identity + 1) % IDENTITY_LIMIT;
    record->identity = identity;
    map_put(&host_arena, &by_identity, identity, records.count);
    vec_push(&host_arena, &records, record);
}

/* A baked file has one module, which must get the same places in the sidecar. One that a callback
 * opens for itself is never instrumented, and needs no heap. */
hone_module *host_module_new(const ModuleSketch *sketch)
{
    bool is_instrumented = host.name && !guard_stage();
    uint64_t hash = XXH3_64bits_withSeed(sketch->path, strlen(sketch->path), sketch->hash);
    Arena arena = {0};
    ModuleRecord *record = arena_array(&arena, ModuleRecord, 1);
    *record = (ModuleRecord){.path = arena_printf(&arena, "%s", sketch->path),
                             .name = display_text(&arena, basename(sketch->path)),
                             .image = sketch->image,
                             .is_library = sketch->is_library,
                             .names = {(const uint8_t *)"", 1},
                             .unseen = ""};
    record->arena = arena;
    host_lock();
    register_module(record, host.options.is_baked && is_instrumented ? 0 : hash);
    if (is_instrumented)
        record->heap = module_heap_take(hash >> 32);
    host_unlock();
    uint64_t places[] = {record->heap.range.start, record->identity};
    record->placement = XXH3_64bits(places, sizeof places);
    return handle_make(HANDLE_MODULE, record->identity);
}

void host_module_discard(hone_module *module)
{
    ModuleRecord *record = module_record(module, "hone_module_close");
    if (record->is_known)
        return;
    host_lock();
    if (visited == record) {
        commons_protect(false);
        visited = NULL;
    }
    if (record->heap.low == record->heap.range.start || host.allows_caching)
        module_heap_give_back(&record->heap); /* or else the globals may point into it */
    records.items[map_get(&by_identity, record->identity)] = NULL;
    host_unlock();
    Arena arena = record->arena;
    free(record->totals.values);
    arena_free(&arena);
}

uint64_t host_module_arena(const hone_module *module)
{
    return module_record(module, __func__)->placement;
}

void host_module_begin(hone_module *module)
{
    host_lock();
    commons_protect(false);
    visited = module_record(module, __func__);
    if (host.options.is_baked)
        changes_remember();
    host_unlock();
}

void host_module_set_functions(hone_module *module, const NotedFunctions *functions)
{
    host_lock();
    ModuleRecord *record = module_record(module, __func__);
    FunctionEntry *entries = arena_reserve(&record->arena, functions->count, sizeof *entries);
    Buffer names = {0};
    write_byte(&names, 0);
    for (uint32_t i = 0; i < functions->count; i++) {
        const NotedFunction *function = &functions->items[i];
        bool has_name = function->symbol && names.size < INT32_MAX;
        entries[i] =
            (FunctionEntry){function->address, (uint32_t)MIN(function->size, UINT32_MAX),
                            has_name ? (uint32_t)names.size : 0,
                            function->entry ? (int32_t)(function->entry - function->address) : 0};
        if (has_name)
            write_string(&names, function->symbol);
    }
    record->functions = entries;
    record->function_count = functions->count;
    record->names = buffer_finish(&names, &record->arena);
    record->shown = (IndexMap){0};
    host_unlock();
}

void host_module_note_lazy_binding(hone_module *module)
{
    module_record(module, __func__)->binds_lazily = true;
}

static void allow_routine(uint64_t routine)
{
    if (host_routine_is_allowed(routine))
        return;
    struct AllowedRoutine entry = {routine, allowed_routines};
    allowed_routines = arena_copy(&host_arena, &entry, 1, sizeof entry);
}

static void make_known(hone_module *module, ModuleRecord *record)
{
    if (record->heap.low == record->heap.range.start && record->heap.high == record->heap.range.end)
        module_heap_give_back(&record->heap);
    VEC_EACH (routine, &record->routines)
        allow_routine(*routine);
    record->is_known = true;
    vec_push(&host_arena, &known, module);
}

Bytes host_module_end(hone_module *module, const NotedFunctions *functions, Arena *arena,
                      Error *err)
{
    Bytes notes = {0};
    host_lock();
    ModuleRecord *record = module_record(module, __func__);
    commons_protect(false);
    visited = NULL;
    if (!record->functions)
        host_module_set_functions(module, functions);
    record->unseen = describe_unseen(functions, &record->arena);
    if (host.has_failed)
        *err = host.failure;
    else if (!host.allows_caching && !host.options.is_baked)
        error_set(err, "tool %s does not allow caching", host.name);
    else if (!(notes = notes_write(record, arena, err)).size)
        host_name_tool(err);
    make_known(module, record);
    host_unlock();
    return notes;
}

bool host_module_restore(hone_module *module, Bytes notes, Error *err)
{
    host_lock();
    ModuleRecord *record = module_record(module, __func__);
    commons_protect(false);
    bool ok = notes_read(record, notes, err);
    if (ok)
        make_known(module, record);
    else
        host_name_tool(err);
    host_unlock();
    return ok;
}

void host_module_pass_over(hone_module *module)
{
    host_lock();
    ModuleRecord *record = module_record(module, __func__);
    module_heap_give_back(&record->heap);
    record->is_known = true;
    host_unlock();
}

void host_module_allow_routine(hone_module *module, uint64_t routine)
{
    ModuleRecord *record = module_record(module, __func__);
    VEC_EACH (other, &record->routines)
        if (*other == routine)
            return;
    vec_push(&record->arena, &record->routines, routine);
}

bool host_routine_is_allowed(uint64_t routine)
{
    const struct AllowedRoutine *entry = allowed_routines;
    while (entry && entry->address != routine)
        entry = entry->next;
    return entry != NULL;
}

/* ---- The API ---- */

hone_module *hone_module_at(size_t index)
{
    host_lock();
    hone_module *module = index < known.count ? known.items[index] : NULL;
    host_unlock();
    return module;
}

/* The tool may hand it to a routine, or keep it for a later run. */
static const char *for_tool(const char *text)
{
    return guard_stage() ? host_keep_text(text) : text;
}

const char *hone_module_path(const hone_module *module)
{
    return for_tool(module_record(module, __func__)->path);
}

const char *hone_module_name(const hone_module *module)
{
    return for_tool(module_record(module, __func__)->name);
}

bool hone_module_is_library(const hone_module *module)
{
    return module_record(module, __func__)->is_library;
}

void *hone_module_data(const hone_module *module)
{
    return module_record(module, __func__)->data;
}

void hone_module_set_data(hone_module *module, void *data)
{
    ModuleRecord *record = module_record(module, __func__);
    if (guard_stage() == STAGE_CODE && host.allows_caching && record->is_known)
        host_misuse(__func__, "after hone_allow_caching, it may change only the module in hand");
    record->data = data;
}

static const FunctionEntry *function_holding(const ModuleRecord *record, uint64_t address)
{
    const FunctionEntry *entries = record->functions;
    uint32_t begun = count_below(entries, record->function_count, sizeof *entries, address + 1);
    const FunctionEntry *entry = begun ? &entries[begun - 1] : NULL;
    return entry && address - entry->address < entry->size ? entry : NULL;
}

static const char *keep_name(const ModuleRecord *record, const FunctionEntry *entry)
{
    Arena scratch = {0};
    bool has_symbol = entry->symbol && entry->symbol < record->names.size;
    const char *symbol = has_symbol ? (const char *)record->names.data + entry->symbol : NULL;
    const char *name = host_keep_text(
        display_text(&scratch, function_display_name(symbol, entry->address, true, &scratch)));
    arena_free(&scratch);
    return name;
}

/* A code callback needs a copy in the heap of the module that it visits. */
static const char *name_of(ModuleRecord *record, const FunctionEntry *entry)
{
    if (guard_stage() == STAGE_CODE)
        return keep_name(record, entry);
    uint32_t index = map_get(&record->shown, entry->address);
    if (index == NO_INDEX) {
        index = record->shown_names.count;
        vec_push(&record->arena, &record->shown_names, keep_name(record, entry));
        map_put(&record->arena, &record->shown, entry->address, index);
    }
    return record->shown_names.items[index];
}

hone_location hone_module_locate(hone_module *module, uint64_t address)
{
    ModuleRecord *record = module_record(module, __func__);
    hone_location location = {.address = address};
    if (!range_contains(record->image, address))
        return location;
    location.module = module;
    const FunctionEntry *entry = function_holding(record, address);
    if (entry && entry->to_entry)
        entry = function_holding(record, entry->address + entry->to_entry);
    if (entry) {
        location.function = name_of(record, entry);
        location.function_address = entry->address;
    }
    return location;
}
