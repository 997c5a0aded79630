/* debug_sections.c - changes all units, on all cores, and joins the results into new sections.
 * What is new follows what was there, so every old offset stays right. */
#include <string.h>

#include "base/compression.h"
#include "base/parallel.h"
#include "base/prefixes.h"
#include "debug/debug_file.h"
#include "install/debug_units.h"
#include "install/draft.h"

enum {
    COMPRESSED_WITH_ZSTD = 2,
    COMPRESSION_LEVEL = 1,
    BASE_ALLOWANCE = 64 << 20,
    ALLOWANCE_PER_BYTE = 32, /* of debug sections and new code */
    LEB_BITS = 7,
    LEB_VALUE = 0x7f,
    LEB_MORE = 0x80,
};

static const char *const KIND_NAMES[DEBUG_KIND_COUNT] = {
    [DEBUG_INFO] = "info",       [DEBUG_ABBREV] = "abbrev",     [DEBUG_LINE] = "line",
    [DEBUG_ARANGES] = "aranges", [DEBUG_RANGES] = "ranges",     [DEBUG_RNGLISTS] = "rnglists",
    [DEBUG_LOC] = "loc",         [DEBUG_LOCLISTS] = "loclists", [DEBUG_ADDR] = "addr",
    [DEBUG_STR] = "str",         [DEBUG_LINE_STR] = "line_str",
};

typedef struct {
    Arena kept, unit, function;
    Decoder decoder;
} Worker;

typedef struct {
    uint8_t *data; /* NULL if the section does not change */
    size_t size;
    uint32_t section;     /* in the draft */
    uint32_t compression; /* or 0 */
} Contents;

typedef struct {
    DebugInput input;
    atomic_int_fast64_t allowance;
    AddressVec unit_offsets;
    UnitChanges *changes; /* for each unit */
    Worker workers[MAX_WORKERS];
    Contents contents[DEBUG_KIND_COUNT];
    Draft *draft;
} Revision;

/* Readers would not get past a unit with a wrong length to those that follow it. */
static bool list_units(Revision *revision)
{
    Reader reader = reader_over(revision->input.sections[DEBUG_INFO]);
    while (reader_remaining(&reader) && !reader.failed) {
        uint64_t length;
        vec_push(&revision->draft->arena, &revision->unit_offsets, reader.position);
        read_initial_length(&reader, &length);
        reader.failed |= read_bytes(&reader, length).size == 0;
    }
    return !reader.failed;
}

static void revise_unit(void *context, uint32_t worker, uint32_t index)
{
    Revision *revision = context;
    Worker *own = &revision->workers[worker];
    UnitJob job = {.input = &revision->input,
                   .changes = &revision->changes[index],
                   .kept = &own->kept,
                   .scratch = &own->function,
                   .decoder = &own->decoder};
    arena_reset(&own->unit);
    if (revision->allowance >= 0)
        change_unit(&job, revision->unit_offsets.items[index], &own->unit);
}

static bool revise_units(Revision *revision, Error *err)
{
    DebugInput *input = &revision->input;
    Arena *arena = &revision->draft->arena;
    uint32_t count = revision->unit_offsets.count;
    uint64_t size = input->overlay->text.bytes.size;
    for (DebugKind kind = 0; kind < DEBUG_KIND_COUNT; kind++)
        size += input->sections[kind].size;
    revision->allowance = (int64_t)(BASE_ALLOWANCE + ALLOWANCE_PER_BYTE * size);
    input->allowance = &revision->allowance;
    revision->changes = arena_array(arena, UnitChanges, count);
    parallel_for_long(count, revise_unit, revision);
    if (revision->allowance < 0)
        return error_set(err, "its debug information names the same data too many times; "
                              "remove it with strip --strip-debug");
    clear_split_scopes_from_patches(input, revision->changes, count, arena);
    return true;
}

static void store(uint8_t *place, Field field)
{
    if (!field.is_leb) {
        memcpy(place, &field.value, field.width);
        return;
    }
    for (uint8_t i = 0; i < field.width; i++, field.value >>= LEB_BITS)
        place[i] = (field.value & LEB_VALUE) | (i + 1 < field.width ? LEB_MORE : 0);
}

/* Makes room for each section that changes, and puts its old bytes there. */
static bool prepare_contents(Revision *revision, Error *err)
{
    uint64_t added[DEBUG_KIND_COUNT] = {0};
    bool is_edited[DEBUG_KIND_COUNT] = {false};
    for (uint32_t i = 0; i < revision->unit_offsets.count; i++) {
        const UnitChanges *changes = &revision->changes[i];
        for (DebugKind kind = 0; kind < DEBUG_KIND_COUNT; kind++)
            added[kind] += changes->additions[kind].size;
        VEC_EACH (edit, &changes->edits)
            is_edited[edit->field.kind] = true;
        is_edited[DEBUG_LINE] |= changes->program.size > 0;
    }
    for (DebugKind kind = 0; kind < DEBUG_KIND_COUNT; kind++) {
        Bytes old = revision->input.sections[kind];
        if (added[kind] && old.size + added[kind] > UINT32_MAX)
            return error_set(err, ".debug_%s would exceed 4 GB; remove it with strip --strip-debug",
                             KIND_NAMES[kind]);
        if (!added[kind] && !is_edited[kind])
            continue;
        uint8_t *data = arena_reserve(&revision->draft->arena, old.size + added[kind], 1);
        if (old.size)
            memcpy(data, old.data, old.size);
        revision->contents[kind] = (Contents){.data = data, .size = old.size};
    }
    return true;
}

static void apply_changes(Contents *contents, const UnitChanges *changes)
{
    uint64_t starts[DEBUG_KIND_COUNT + 1] = {0};
    for (DebugKind kind = 0; kind < DEBUG_KIND_COUNT; kind++) {
        const Buffer *addition = &changes->additions[kind];
        starts[kind] = contents[kind].size;
        if (addition->size)
            memcpy(contents[kind].data + starts[kind], addition->data, addition->size);
        contents[kind].size += addition->size;
    }
    if (changes->program.size)
        memcpy(contents[DEBUG_LINE].data + changes->program_offset, changes->program.data,
               changes->program.size);
    VEC_EACH (edit, &changes->edits) {
        Field field = edit->field;
        field.value += starts[edit->target];
        field.offset += edit->is_in_addition ? starts[field.kind] : 0;
        store(contents[field.kind].data + field.offset, field);
    }
}

static uint32_t compression_of(const Section *section)
{
    if (starts_with(section->name, ".z")) /* an obsolete form, which is not written again */
        return ELFCOMPRESS_ZLIB;
    Reader reader = reader_over(section->bytes);
    return section->header.sh_flags & SHF_COMPRESSED
               ? (uint32_t)read_unsigned(&reader, sizeof(Elf64_Word))
               : 0;
}

static void choose_section(Draft *draft, DebugKind kind, Contents *contents)
{
    const char *name = arena_printf(&draft->arena, ".debug_%s", KIND_NAMES[kind]);
    Section *section = find_section(draft, name);
    if (!section)
        section = find_section(draft, arena_printf(&draft->arena, ".z%s", name + 1));
    contents->compression = section ? compression_of(section) : 0;
    contents->section = section ? (uint32_t)(section - draft->sections.items)
                                : add_section(draft, name, (Elf64_Shdr){0}, (Bytes){0});
    draft->sections.items[contents->section].name = name;
}

/* Contents that would not shrink stay as they are. */
static void compress_contents(void *context, uint32_t worker, uint32_t kind)
{
    Revision *revision = context;
    Contents *contents = &revision->contents[kind];
    if (!contents->compression)
        return;
    Elf64_Chdr header = {contents->compression, 0, contents->size, 1};
    uint8_t *packed =
        arena_reserve(&revision->workers[worker].kept, contents->size + sizeof header, 1);
    size_t size = contents->size;
    bool fits;
    if (contents->compression == COMPRESSED_WITH_ZSTD) {
        size = zstd_result(
            ZSTD_compress(packed + sizeof header, size, contents->data, size, COMPRESSION_LEVEL));
        fits = !ZSTD_isError(size);
    } else {
        fits = zlib_result(compress2(packed + sizeof header, &size, contents->data, size,
                                     COMPRESSION_LEVEL)) == Z_OK;
    }
    memcpy(packed, &header, sizeof header);
    if (fits)
        *contents = (Contents){packed, sizeof header + size, contents->section, header.ch_type};
    else
        contents->compression = 0;
}

/* gdb would never look into a unit that these do not list. Without them it makes its own. */
static void drop_name_indexes(Draft *draft)
{
    static const char *const names[] = {".gdb_index", ".debug_names", ".zdebug_names"};
    for (size_t i = 0; i < COUNT(names); i++) {
        Section *section = find_section(draft, names[i]);
        if (section)
            *section = (Section){.name = ""};
    }
}

static bool replace_sections(Revision *revision)
{
    Draft *draft = revision->draft;
    bool has_changed = false;
    for (DebugKind kind = 0; kind < DEBUG_KIND_COUNT; kind++)
        if (revision->contents[kind].data)
            choose_section(draft, kind, &revision->contents[kind]);
    parallel_for_long(DEBUG_KIND_COUNT, compress_contents, revision);
    for (const Contents *each = revision->contents; each < revision->contents + DEBUG_KIND_COUNT;
         each++) {
        if (!each->data)
            continue;
        Section *section = &draft->sections.items[each->section];
        section->header = (Elf64_Shdr){.sh_type = SHT_PROGBITS,
                                       .sh_flags = each->compression ? SHF_COMPRESSED : 0,
                                       .sh_addralign = each->compression ? sizeof(Elf64_Xword) : 1};
        replace_contents(section, (Bytes){each->data, each->size});
        has_changed = true;
    }
    if (revision->contents[DEBUG_ABBREV].data)
        drop_name_indexes(draft);
    return has_changed;
}

static void free_revision(Revision *revision)
{
    for (uint32_t i = 0; i < revision->unit_offsets.count; i++)
        free_changes(&revision->changes[i]);
    for (Worker *worker = revision->workers; worker < revision->workers + MAX_WORKERS; worker++) {
        arena_adopt(&revision->draft->arena, &worker->kept);
        arena_free(&worker->unit);
        arena_free(&worker->function);
        decoder_free(&worker->decoder);
    }
}

bool revise_debug_sections(Draft *draft, DebugFile *file, bool *has_changed, Error *err)
{
    Revision revision = {.input = {.module = draft->module, .overlay = draft->overlay},
                         .draft = draft};
    Error damage;
    *has_changed = false;
    if (!debug_file_unpack_all(file, &damage))
        return true;
    for (DebugKind kind = 0; kind < DEBUG_KIND_COUNT; kind++)
        revision.input.sections[kind] = debug_file_section(file, KIND_NAMES[kind]);
    if (!list_units(&revision))
        return true;
    MovedVec moved = list_moved(draft->overlay, &draft->arena);
    list_patched_code(&revision.input, &moved, &draft->arena);
    if (draft->overlay->origins.count)
        revision.input.moved = moved;

    bool fits = revise_units(&revision, err) && prepare_contents(&revision, err);
    for (uint32_t i = 0; fits && i < revision.unit_offsets.count; i++)
        apply_changes(revision.contents, &revision.changes[i]);
    *has_changed = fits && replace_sections(&revision);
    free_revision(&revision);
    return fits;
}
