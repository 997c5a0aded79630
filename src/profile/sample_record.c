#include "profile/sample_record.h"

#include <string.h>
#include <xxhash.h>

#include "profile/format.h"
#include "profile/function_codec.h"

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
        span.count = read_uleb(reader);
        vec_push(arena, &spans, span);
    }
    return spans;
}

static void write_function(Buffer *out, const ProfileFunction *function)
{
    encode_function_head(out, function);
    write_uleb(out, function->samples.count);
    VEC_EACH (sample, &function->samples) {
        write_place(out, function, sample->address);
        write_uleb(out, sample->count);
    }
    write_spans(out, function, &function->branches);
    write_spans(out, function, &function->ranges);
}

static ProfileFunction read_function(Reader *reader, Arena *arena)
{
    ProfileFunction function = decode_function_head(reader, arena);
    for (uint64_t left = read_uleb(reader); left > 0 && !reader->failed; left--) {
        ProfileSample sample = {.address = read_place(reader, &function)};
        sample.count = read_uleb(reader);
        function.sample_count += sample.count;
        vec_push(arena, &function.samples, sample);
    }
    function.branches = read_spans(reader, &function, arena);
    function.ranges = read_spans(reader, &function, arena);
    return function;
}

static void write_module(Buffer *out, const ProfileModule *module)
{
    write_bytes(out, module->identity, MODULE_IDENTITY_BYTES);
    write_uleb(out, module->build_id.size);
    write_bytes(out, module->build_id.data, module->build_id.size);
    write_string(out, module->path);
    write_uleb(out, module->runs);
    write_uleb(out, module->counts_lost ? CAVEAT_COUNTS_LOST : 0);
    write_uleb(out, module->sample_count);
    write_uleb(out, module->functions.count);
    VEC_EACH (function, &module->functions)
        write_function(out, function);
}

static ProfileModule read_module(Reader *reader, Arena *arena)
{
    ProfileModule module = {.mode = PROFILE_SAMPLE};
    for (size_t i = 0; i < MODULE_IDENTITY_BYTES; i++)
        module.identity[i] = read_byte(reader);
    module.build_id = read_bytes(reader, read_uleb(reader));
    module.build_id.data = arena_copy(arena, module.build_id.data, module.build_id.size, 1);
    module.path = arena_printf(arena, "%s", read_string(reader));
    module.runs = read_uleb(reader);
    module.counts_lost = read_uleb(reader) & CAVEAT_COUNTS_LOST;
    module.sample_count = read_uleb(reader);
    for (uint64_t left = read_uleb(reader); left > 0 && !reader->failed; left--) {
        ProfileFunction function = read_function(reader, arena);
        reader->failed |=
            module.functions.count > 0 && vec_last(&module.functions).address >= function.address;
        vec_push(arena, &module.functions, function);
    }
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
        frame.count = read_uleb(reader);
        vec_push(&profile->arena, &profile->frames, frame);
    }
}

void samples_encode(Buffer *out, const Profile *profile)
{
    write_uleb(out, profile->modules.count);
    VEC_EACH (module, &profile->modules)
        write_module(out, module);
    write_frames(out, profile);
}

bool samples_decode(Profile *profile, Bytes contents, uint64_t hash, Error *err)
{
    if (XXH3_64bits(contents.data, contents.size) != hash)
        return error_set(err, "is damaged: its samples do not match their checksum");
    Reader reader = reader_over(contents);
    uint32_t first_module = profile->modules.count;
    for (uint64_t left = read_uleb(&reader); left > 0 && !reader.failed; left--)
        vec_push(&profile->arena, &profile->modules, read_module(&reader, &profile->arena));
    read_frames(&reader, profile, first_module);
    return !reader.failed || error_set(err, "is damaged: its samples are not valid");
}
