/* profile.c - reads a profile: for each plan, adds up its blocks and derives the counts. */
#include "profile/profile.h"

#include <string.h>

#include "profile/direct_model.h"
#include "profile/flow_model.h"
#include "profile/function_codec.h"
#include "profile/merge.h"
#include "profile/paths.h"
#include "profile/sample_record.h"
#include "profile/tally.h"

typedef struct {
    ProfileModule module;
    Plan plan;
    Tally tally;
    uint64_t next_counter;
    Buffer contents, chunk;
    Arena *arena, scratch;
} ModuleReader;

static void add_caveats(ProfileModule *module, const RecordHeader *header)
{
    module->runs += header->runs;
    module->counters_shared |= (header->caveats & CAVEAT_COUNTERS_SHARED) != 0;
    module->counts_lost |= (header->caveats & CAVEAT_COUNTS_LOST) != 0;
    module->targets_lost |= (header->caveats & CAVEAT_TARGETS_LOST) != 0;
}

static bool read_plan(ModuleReader *reader, const RecordFile *file, const StoredRecord *record,
                      Error *err)
{
    if (record->header.kind != RECORD_PLAN)
        return error_set(err, "is damaged: a block of counters has no plan");
    if (!record_file_load(file, record, &reader->contents, err) ||
        !plan_open(&reader->plan, buffer_bytes(&reader->contents), record->header.plan, err))
        return false;

    Bytes build_id = reader->plan.build_id;
    reader->module.mode = reader->plan.mode;
    reader->module.path = arena_printf(reader->arena, "%s", reader->plan.path);
    reader->module.build_id =
        (Bytes){arena_copy(reader->arena, build_id.data, build_id.size, 1), build_id.size};
    memcpy(reader->module.identity, reader->plan.identity.data, MODULE_IDENTITY_BYTES);
    return true;
}

static bool derive(ModuleReader *reader, ProfileFunction *function)
{
    const uint64_t *counters = reader->tally.counters + reader->next_counter;
    if (reader->plan.mode != PROFILE_EXACT)
        return derive_directly(function, reader->plan.mode, counters, &reader->scratch);
    return derive_counts(function, counters, &reader->module.cut_off, &reader->scratch) &&
           (!function->has_paths ||
            paths_collect(function, counters, reader->arena, &reader->scratch));
}

static bool fill_in_counts(ModuleReader *reader, ProfileFunction *function, Bytes graph)
{
    arena_reset(&reader->scratch);
    if (function->reason || !decode_graph(graph, reader->plan.mode, function, reader->arena) ||
        !derive(reader, function))
        return false;
    tally_copy_targets(&reader->tally, reader->next_counter, function, reader->arena);
    VEC_EACH (block, &function->blocks)
        function->instructions_run += block->count * block->instruction_count;
    reader->module.instructions_run += function->instructions_run;
    return true;
}

static bool read_function(ModuleReader *reader, Reader *chunk)
{
    ProfileModule *module = &reader->module;
    ProfileFunction function;
    Bytes graph = decode_function(chunk, &function, reader->arena);
    bool in_order =
        module->functions.count == 0 || vec_last(&module->functions).address < function.address;
    if (chunk->failed || !in_order ||
        function.counter_count > reader->plan.counter_count - reader->next_counter)
        return false;
    if (tally_any(&reader->tally, reader->next_counter, function.counter_count) &&
        !fill_in_counts(reader, &function, graph))
        return false;
    reader->next_counter += function.counter_count;
    vec_push(reader->arena, &module->functions, function);
    return true;
}

static bool read_functions(ModuleReader *reader, Error *err)
{
    while (reader_remaining(&reader->plan.chunks) > 0) {
        if (!plan_next_chunk(&reader->plan, &reader->chunk, err))
            return false;
        for (Reader chunk = reader_over(buffer_bytes(&reader->chunk)); reader_remaining(&chunk);)
            if (!read_function(reader, &chunk))
                return error_set(err, "is damaged: function %u of %s is not valid",
                                 reader->module.functions.count, reader->module.path);
    }
    return true;
}

/* The records are a plan and its counters. */
static bool read_module(ModuleReader *reader, const RecordFile *file, const StoredRecord *records,
                        uint32_t count, Error *err)
{
    if (!read_plan(reader, file, records, err))
        return false;
    for (uint32_t i = 0; i < count; i++) {
        add_caveats(&reader->module, &records[i].header);
        if (records[i].header.kind == RECORD_COUNTERS &&
            !tally_add_block(&reader->tally, file, &records[i], &reader->plan, err))
            return false;
        if (records[i].header.kind == RECORD_SUMS &&
            !tally_add_sums(&reader->tally, file, &records[i], &reader->plan, err))
            return false;
    }
    tally_finish(&reader->tally);
    return read_functions(reader, err);
}

static ProfileModule *find_in_mode(const Profile *profile, const uint8_t *identity,
                                   ProfileMode mode)
{
    VEC_EACH (module, &profile->modules)
        if (module->mode == mode && memcmp(module->identity, identity, MODULE_IDENTITY_BYTES) == 0)
            return module;
    return NULL;
}

static void add_module(Profile *profile, const ProfileModule *module)
{
    ProfileModule *same = find_in_mode(profile, module->identity, module->mode);
    if (!same) {
        vec_push(&profile->arena, &profile->modules, *module);
        return;
    }
    merge_module(same, module, &profile->arena);
    if (strcmp(module->path, same->path) < 0)
        same->path = module->path;
}

static bool read_counts(Profile *profile, const RecordFile *file, const StoredRecord *records,
                        uint32_t count, Error *err)
{
    ModuleReader reader = {.arena = &profile->arena};
    bool ok = read_module(&reader, file, records, count, err);
    if (ok)
        add_module(profile, &reader.module);
    buffer_free(&reader.contents);
    buffer_free(&reader.chunk);
    arena_free(&reader.tally.arena);
    arena_free(&reader.scratch);
    return ok;
}

static bool read_samples(Profile *profile, const RecordFile *file, const StoredRecord *record,
                         Error *err)
{
    Buffer contents = {0};
    bool ok = record_file_load(file, record, &contents, err) &&
              samples_decode(profile, buffer_bytes(&contents), record->header.plan, err);
    buffer_free(&contents);
    return ok;
}

static bool read_modules(Profile *profile, const RecordFile *file, Error *err)
{
    const StoredRecord *records = file->records.items;
    bool ok = true;
    for (uint32_t start = 0, end = 0; ok && start < file->records.count; start = end) {
        while (end < file->records.count && records[end].header.plan == records[start].header.plan)
            end++;
        ok = records[start].header.kind == RECORD_SAMPLES
                 ? read_samples(profile, file, records + start, err)
                 : read_counts(profile, file, records + start, end - start, err);
    }
    return ok;
}

static int compare_modules(const void *left, const void *right)
{
    const ProfileModule *a = *(const ProfileModule *const *)left;
    const ProfileModule *b = *(const ProfileModule *const *)right;
    int order = strcmp(a->path, b->path);
    if (order == 0)
        order = memcmp(a->identity, b->identity, MODULE_IDENTITY_BYTES);
    return order ? order : compare_numbers(a->mode, b->mode);
}

/* Frames name modules by number, so they have to follow. */
static void sort_modules(Profile *profile)
{
    Arena scratch = {0};
    uint32_t count = profile->modules.count;
    VEC(const ProfileModule *) order = {0};
    VEC_EACH (module, &profile->modules)
        vec_push(&scratch, &order, module);
    vec_sort(&order, compare_modules);

    ProfileModule *sorted = arena_reserve(&profile->arena, count, sizeof *sorted);
    uint32_t *numbers = arena_indexes(&scratch, count);
    for (uint32_t i = 0; i < order.count; i++) {
        sorted[i] = *order.items[i];
        numbers[order.items[i] - profile->modules.items] = i;
    }
    VEC_EACH (frame, &profile->frames)
        if (frame->module != NO_INDEX)
            frame->module = numbers[frame->module];
    profile->modules.items = sorted;
    profile->modules.capacity = count;
    arena_free(&scratch);
}

const char *profile_mode_name(ProfileMode mode)
{
    static const char *const names[] = {[PROFILE_EXACT] = "exact",
                                        [PROFILE_COVER] = "cover",
                                        [PROFILE_BURST] = "burst",
                                        [PROFILE_SAMPLE] = "sample"};
    return names[mode];
}

bool profile_read(Profile *profile, const char *path, Error *err)
{
    *profile = (Profile){0};
    RecordFile file;
    bool ok = record_file_open(&file, path, &profile->arena, err);
    if (ok) {
        ok = read_modules(profile, &file, err);
        record_file_close(&file);
    }
    if (!ok) {
        profile_free(profile);
        return error_wrap(err, "%s", path);
    }
    sort_modules(profile);
    return true;
}

void profile_free(Profile *profile)
{
    arena_free(&profile->arena);
    *profile = (Profile){0};
}

const ProfileModule *profile_find_module(const Profile *profile,
                                         const uint8_t identity[MODULE_IDENTITY_BYTES])
{
    static const ProfileMode best_first[] = {PROFILE_EXACT, PROFILE_BURST, PROFILE_SAMPLE,
                                             PROFILE_COVER};
    const ProfileModule *module = NULL;
    for (size_t i = 0; i < COUNT(best_first) && !module; i++)
        module = find_in_mode(profile, identity, best_first[i]);
    return module;
}

const ProfileFunction *function_with_entry(const ProfileModule *module, uint64_t address)
{
    uint32_t index = vec_count_below(&module->functions, address);
    if (index == module->functions.count || module->functions.items[index].address != address)
        return NULL;
    return &module->functions.items[index];
}
