/* profile.c - reads a profile: for each plan, adds up its blocks and derives the counts. */
#include "profile/profile.h"

#include <string.h>

#include "profile/flow_model.h"
#include "profile/function_codec.h"
#include "profile/merge.h"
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
    size_t size = record->header.size - sizeof record->header;
    if (!record_file_read(file, record, 0, buffer_extend(&reader->contents, size), size, err) ||
        !plan_open(&reader->plan, buffer_bytes(&reader->contents), record->header.plan, err))
        return false;

    Bytes build_id = reader->plan.build_id;
    reader->module.path = arena_printf(reader->arena, "%s", reader->plan.path);
    reader->module.build_id =
        (Bytes){arena_copy(reader->arena, build_id.data, build_id.size, 1), build_id.size};
    memcpy(reader->module.identity, reader->plan.identity.data, MODULE_IDENTITY_BYTES);
    return true;
}

static bool fill_in_counts(ModuleReader *reader, ProfileFunction *function, Bytes graph)
{
    arena_reset(&reader->scratch);
    if (function->reason || !decode_graph(graph, function, reader->arena) ||
        !derive_counts(function, reader->tally.counters + reader->next_counter,
                       &reader->module.cut_off, &reader->scratch))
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
    }
    tally_finish(&reader->tally);
    return read_functions(reader, err);
}

static void add_module(Profile *profile, const ProfileModule *module)
{
    ProfileModule *same = (ProfileModule *)profile_find_module(profile, module->identity);
    if (!same) {
        vec_push(&profile->arena, &profile->modules, *module);
        return;
    }
    merge_module(same, module, &profile->arena);
    if (strcmp(module->path, same->path) < 0)
        same->path = module->path;
}

static bool read_modules(Profile *profile, const RecordFile *file, Error *err)
{
    const StoredRecord *records = file->records.items;
    bool ok = true;
    for (uint32_t start = 0, end = 0; ok && start < file->records.count; start = end) {
        while (end < file->records.count && records[end].header.plan == records[start].header.plan)
            end++;
        ModuleReader reader = {.arena = &profile->arena};
        ok = read_module(&reader, file, records + start, end - start, err);
        if (ok)
            add_module(profile, &reader.module);
        buffer_free(&reader.contents);
        buffer_free(&reader.chunk);
        arena_free(&reader.tally.arena);
        arena_free(&reader.scratch);
    }
    return ok;
}

static int compare_modules(const void *left, const void *right)
{
    const ProfileModule *a = left, *b = right;
    int order = strcmp(a->path, b->path);
    return order ? order : memcmp(a->identity, b->identity, MODULE_IDENTITY_BYTES);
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
    vec_sort(&profile->modules, compare_modules);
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
    VEC_EACH (module, &profile->modules) {
        if (memcmp(module->identity, identity, MODULE_IDENTITY_BYTES) == 0)
            return module;
    }
    return NULL;
}
