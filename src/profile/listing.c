#include "profile/listing.h"

#include <string.h>
#include <xxhash.h>

#include "profile/counts.h"
#include "profile/function_codec.h"
#include "profile/merge.h"
#include "profile/paths.h"
#include "profile/totals.h"

static uint64_t read_count(Reader *reader)
{
    return count_sum(read_uleb(reader), 0);
}

/* Addresses within a function are distances from its entry, and a cold part may lie below that. */
static void write_place(Buffer *out, const ProfileFunction *function, uint64_t address)
{
    write_sleb(out, (int64_t)(address - function->address));
}

static uint64_t read_place(Reader *reader, const ProfileFunction *function)
{
    return function->address + (uint64_t)read_sleb(reader);
}

static void write_spans(Buffer *out, const ProfileFunction *function, const ProfileSpanVec *spans)
{
    write_uleb(out, spans->count);
    VEC_EACH (span, spans) {
        write_place(out, function, span->from);
        write_place(out, function, span->to);
        write_uleb(out, span->count);
    }
}

static ProfileSpanVec read_spans(Reader *reader, const ProfileFunction *function, Arena *arena)
{
    ProfileSpanVec spans = {0};
    for (uint64_t left = read_uleb(reader); left > 0 && !reader->failed; left--) {
        ProfileSpan span = {.from = read_place(reader, function)};
        span.to = read_place(reader, function);
        span.count = read_count(reader);
        vec_push(arena, &spans, span);
    }
    return spans;
}

static void write_samples(Buffer *out, const ProfileFunction *function)
{
    write_uleb(out, function->samples.count);
    VEC_EACH (sample, &function->samples) {
        write_place(out, function, sample->address);
        write_uleb(out, sample->count);
    }
    write_spans(out, function, &function->branches);
    write_spans(out, function, &function->ranges);
}

static void read_samples(Reader *reader, ProfileFunction *function, Arena *arena)
{
    for (uint64_t left = read_uleb(reader); left > 0 && !reader->failed; left--) {
        ProfileSample sample = {.address = read_place(reader, function)};
        sample.count = read_count(reader);
        vec_push(arena, &function->samples, sample);
    }
    function->branches = read_spans(reader, function, arena);
    function->ranges = read_spans(reader, function, arena);
    merge_equal_samples(function);
}

static uint32_t read_block_number(Reader *reader, const ProfileFunction *function)
{
    uint64_t number = read_uleb(reader);
    reader->failed |= number >= function->blocks.count;
    return (uint32_t)number;
}

static void write_targets(Buffer *out, const ProfileFunction *function)
{
    write_uleb(out, function->targets.count);
    VEC_EACH (target, &function->targets) {
        write_uleb(out, target->block);
        write_uleb(out, target->target);
        write_uleb(out, target->count);
    }
}

static void read_targets(Reader *reader, ProfileFunction *function, Arena *arena)
{
    for (uint64_t left = read_uleb(reader); left > 0 && !reader->failed; left--) {
        ProfileTarget target = {.block = read_block_number(reader, function)};
        target.target = read_uleb(reader);
        target.count = read_count(reader);
        vec_push(arena, &function->targets, target);
    }
    merge_equal_targets(function);
}

static void write_paths(Buffer *out, const ProfileFunction *function)
{
    write_uleb(out, function->paths.count);
    VEC_EACH (path, &function->paths) {
        write_uleb(out, path->block_count);
        for (uint32_t i = 0; i < path->block_count; i++)
            write_uleb(out, path->blocks[i]);
        write_uleb(out, path->next == NO_INDEX ? 0 : path->next + 1);
        write_uleb(out, path->count);
    }
}

static void read_paths(Reader *reader, ProfileFunction *function, Arena *arena)
{
    for (uint64_t left = read_uleb(reader); left > 0 && !reader->failed; left--) {
        IndexVec blocks = {0};
        for (uint64_t steps = read_uleb(reader); steps > 0 && !reader->failed; steps--)
            vec_push(arena, &blocks, read_block_number(reader, function));
        uint64_t next = read_uleb(reader);
        reader->failed |= blocks.count == 0 || next > function->blocks.count;
        vec_push(arena, &function->paths,
                 (ProfilePath){read_count(reader), blocks.items, blocks.count, (uint32_t)next - 1});
    }
    paths_sort(function);
}

static void write_counts(Buffer *out, const ProfileFunction *function)
{
    write_uleb(out, function->calls);
    encode_bare_graph(out, function);
    if (function->blocks.count == 0)
        return;
    VEC_EACH (block, &function->blocks)
        write_uleb(out, block->count);
    VEC_EACH (edge, &function->edges)
        write_uleb(out, edge->count);
    write_targets(out, function);
    write_paths(out, function);
    VEC_EACH (move, &function->moves) {
        write_uleb(out, move->kept);
        write_uleb(out, move->moved);
    }
}

static uint64_t read_count_in_mode(Reader *reader, ProfileMode mode)
{
    uint64_t count = read_count(reader);
    return mode == PROFILE_COVER ? count != 0 : count;
}

static void read_counts(Reader *reader, ProfileMode mode, ProfileFunction *function, Arena *arena)
{
    function->calls = read_count_in_mode(reader, mode);
    Bytes graph = read_graph_bytes(reader);
    if (graph.size == 0)
        return;
    graph.data = arena_copy(arena, graph.data, graph.size, 1);
    reader->failed |= !decode_graph(graph, mode, function, arena);
    VEC_EACH (block, &function->blocks)
        block->count = read_count_in_mode(reader, mode);
    VEC_EACH (edge, &function->edges)
        edge->count = read_count_in_mode(reader, mode);
    read_targets(reader, function, arena);
    read_paths(reader, function, arena);
    VEC_EACH (move, &function->moves) {
        move->kept = read_count(reader);
        move->moved = read_count(reader);
    }
}

static void write_functions(Buffer *out, const ProfileModule *module)
{
    write_uleb(out, module->functions.count);
    VEC_EACH (function, &module->functions) {
        encode_function_head(out, function);
        if (module->mode == PROFILE_SAMPLE)
            write_samples(out, function);
        else
            write_counts(out, function);
    }
}

static void read_functions(Reader *reader, ProfileModule *module, Arena *arena)
{
    for (uint64_t left = read_uleb(reader); left > 0 && !reader->failed; left--) {
        ProfileFunction function = decode_function_head(reader, arena);
        if (module->mode == PROFILE_SAMPLE)
            read_samples(reader, &function, arena);
        else
            read_counts(reader, module->mode, &function, arena);
        total_function(&function);
        reader->failed |=
            module->functions.count > 0 && vec_last(&module->functions).address >= function.address;
        vec_push(arena, &module->functions, function);
    }
    total_module(module);
}

static void write_module(Buffer *out, uint32_t kind, const ProfileModule *module)
{
    if (kind == RECORD_LISTING)
        write_uleb(out, module->mode);
    write_bytes(out, module->identity, MODULE_IDENTITY_BYTES);
    write_uleb(out, module->build_id.size);
    write_bytes(out, module->build_id.data, module->build_id.size);
    write_string(out, module->path);
    write_uleb(out, module->runs);
    write_uleb(out, caveat_bits(module));
    write_uleb(out, module->sample_count);
    write_functions(out, module);
}

static ProfileModule read_module(Reader *reader, ProfileMode mode, Arena *arena)
{
    ProfileModule module = {.mode = mode};
    for (size_t i = 0; i < MODULE_IDENTITY_BYTES; i++)
        module.identity[i] = read_byte(reader);
    module.build_id = read_bytes(reader, read_uleb(reader));
    module.build_id.data = arena_copy(arena, module.build_id.data, module.build_id.size, 1);
    module.path = arena_printf(arena, "%s", read_string(reader));
    module.runs = read_count(reader);
    add_caveat_bits(&module, read_uleb(reader));
    module.sample_count = read_count(reader);
    read_functions(reader, &module, arena);
    return module;
}

static void write_frames(Buffer *out, const Profile *profile)
{
    write_uleb(out, profile->frames.count);
    for (uint32_t i = 0; i < profile->frames.count; i++) {
        const ProfileFrame *frame = &profile->frames.items[i];
        write_uleb(out, frame->caller == NO_INDEX ? 0 : i - frame->caller);
        write_uleb(out, frame->module == NO_INDEX ? 0 : frame->module + 1);
        write_uleb(out, frame->address);
        write_uleb(out, frame->count);
    }
}

static void read_frames(Reader *reader, Profile *profile, uint32_t first_module)
{
    uint64_t count = read_uleb(reader);
    for (uint64_t i = 0; i < count && !reader->failed; i++) {
        uint64_t back = read_uleb(reader), module = read_uleb(reader);
        reader->failed |= back > i || module > profile->modules.count - first_module;
        ProfileFrame frame = {.caller = back ? profile->frames.count - (uint32_t)back : NO_INDEX,
                              .module = module ? first_module + (uint32_t)module - 1 : NO_INDEX,
                              .address = read_uleb(reader)};
        frame.count = read_count(reader);
        vec_push(&profile->arena, &profile->frames, frame);
    }
}

uint32_t listing_encode(Buffer *out, const Profile *profile)
{
    uint32_t kind = RECORD_SAMPLES;
    VEC_EACH (module, &profile->modules)
        if (module->mode != PROFILE_SAMPLE)
            kind = RECORD_LISTING;
    write_uleb(out, profile->modules.count);
    VEC_EACH (module, &profile->modules)
        write_module(out, kind, module);
    write_frames(out, profile);
    return kind;
}

static const char *contents_name(uint32_t kind)
{
    return kind == RECORD_SAMPLES ? "samples" : "counts";
}

bool listing_decode(Profile *profile, uint32_t kind, Bytes contents, Error *err)
{
    Reader reader = reader_over(contents);
    uint32_t first_module = profile->modules.count;
    for (uint64_t left = read_uleb(&reader); left > 0 && !reader.failed; left--) {
        uint64_t mode = kind == RECORD_LISTING ? read_uleb(&reader) : PROFILE_SAMPLE;
        if (mode > PROFILE_SAMPLE)
            return error_set(err, "was recorded in a mode that needs a newer hone");
        reader.failed |= mode < PROFILE_EXACT;
        vec_push(&profile->arena, &profile->modules,
                 read_module(&reader, (ProfileMode)mode, &profile->arena));
    }
    read_frames(&reader, profile, first_module);
    return !reader.failed ||
           error_set(err, "is damaged: its %s are not valid", contents_name(kind));
}

bool listing_load(Profile *profile, const RecordFile *file, const StoredRecord *record, Error *err)
{
    uint32_t kind = record->header.kind;
    Buffer contents = {0};
    bool ok = record_file_load(file, record, &contents, err);
    if (ok && XXH3_64bits(contents.data, contents.size) != record->header.plan)
        ok = error_set(err, "is damaged: its %s do not match their checksum", contents_name(kind));
    ok = ok && listing_decode(profile, kind, buffer_bytes(&contents), err);
    buffer_free(&contents);
    return ok;
}
