#include "host/cargo.h"

#include <string.h>
#include <xxhash.h>

#include "base/text.h"
#include "runtime/sidecar_abi.h"

enum { ALIGNMENT = 16 };

static void write_texts(Buffer *buffer, const Patterns *texts)
{
    write_uleb(buffer, texts->count);
    VEC_EACH (text, texts)
        write_string(buffer, *text);
}

static Patterns read_texts(Reader *reader, Arena *arena)
{
    Patterns texts = {0};
    for (uint64_t count = read_uleb(reader); count > 0 && !reader->failed; count--)
        vec_push(arena, &texts, read_string(reader));
    return texts;
}

static void write_part(Buffer *buffer, Bytes part)
{
    write_uleb(buffer, part.size);
    write_padding(buffer, ALIGNMENT, 0);
    write_bytes(buffer, part.data, part.size);
}

static Bytes read_part(Reader *reader)
{
    uint64_t size = read_uleb(reader);
    read_bytes(reader, -reader->position % ALIGNMENT);
    return read_bytes(reader, size);
}

static void write_trailer(Buffer *buffer, size_t executable_bytes)
{
    CargoTrailer trailer = {
        .key = XXH3_64bits(buffer->data, buffer->size),
        .executable_bytes = executable_bytes,
        .uses_windows = host.uses_windows,
        .has_thread_starts = host.callbacks[ON_THREAD_START].count || host.callbacks[ON_FORK].count,
        .shows_system_calls = host_has_callbacks(ON_SYSTEM_CALL, ON_SYSTEM_RETURN),
    };
    display_into(trailer.tool_name, sizeof trailer.tool_name, host.name);
    write_bytes(buffer, &trailer, sizeof trailer);
}

Bytes cargo_pack(const Cargo *cargo, Bytes executable, Arena *arena)
{
    const HostOptions *options = &cargo->options;
    Buffer buffer = {0};
    write_bytes(&buffer, executable.data, executable.size);
    write_unsigned(&buffer, options->salt, sizeof options->salt);
    write_string(&buffer, options->name);
    write_string(&buffer, options->output ? options->output : "");
    write_texts(&buffer, &options->options);
    write_texts(&buffer, &cargo->opcode_names);
    write_part(&buffer, options->object);
    write_part(&buffer, cargo->notes);
    write_trailer(&buffer, executable.size);
    return buffer_finish(&buffer, arena);
}

bool cargo_unpack(Bytes bytes, Arena *arena, Cargo *cargo)
{
    CargoTrailer trailer;
    if (bytes.size < sizeof trailer)
        return false;
    bytes.size -= sizeof trailer;
    memcpy(&trailer, bytes.data + bytes.size, sizeof trailer);
    if (trailer.key != XXH3_64bits(bytes.data, bytes.size))
        return false;

    Reader reader = reader_over(bytes);
    read_bytes(&reader, trailer.executable_bytes);
    *cargo = (Cargo){.options.is_baked = true};
    HostOptions *options = &cargo->options;
    options->salt = read_unsigned(&reader, sizeof options->salt);
    options->name = read_string(&reader);
    const char *output = read_string(&reader);
    options->output = *output ? output : NULL;
    options->options = read_texts(&reader, arena);
    cargo->opcode_names = read_texts(&reader, arena);
    options->object = read_part(&reader);
    cargo->notes = read_part(&reader);
    return !reader.failed;
}
