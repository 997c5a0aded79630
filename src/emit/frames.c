/* frames.c - builds one .eh_frame from the module's records and new ones, and its search table. */
#include "emit/frames.h"

#include <inttypes.h>
#include <string.h>

#include "base/map.h"
#include "elf/records.h"
#include "emit/frame_writer.h"

enum { FRAMES_ALIGNMENT = 8, RECORD_ALIGNMENT = 4, FORMAT_VERSION = 1 };

typedef struct {
    uint64_t code, record;
} IndexEntry;

typedef struct {
    const Module *module;
    Arena scratch;
    TableWriter exceptions, frames, index;
    VEC(IndexEntry) entries;
    IndexMap copied_commons; /* from a CIE's old address to its offset in `frames` */
    IndexMap new_commons;    /* from a personality to the offset of its CIE */
} Builder;

static void overwrite(Buffer *out, size_t offset, uint64_t value, size_t width)
{
    memcpy(out->data + offset, &value, width);
}

/* A record of the module that has just been appended to `frames`. */
typedef struct {
    uint64_t origin;
    size_t offset;
} CopiedRecord;

static CopiedRecord copy_record(Builder *builder, uint64_t address, Bytes bytes)
{
    CopiedRecord copy = {address, builder->frames.buffer.size};
    write_bytes(&builder->frames.buffer, bytes.data, bytes.size);
    return copy;
}

/* Makes the pointer at offset `field` of a copied record name what it named before. */
static bool carry_pointer(Builder *builder, CopiedRecord copy, uint64_t field, uint8_t encoding)
{
    if ((encoding & POINTER_BASE) != DW_EH_PE_pcrel) /* the loader would not relocate the copy */
        return !module_relocation_at(builder->module, copy.origin + field);

    Buffer *out = &builder->frames.buffer;
    Reader before = {.bytes = buffer_bytes(out), .position = copy.offset + field}, after = before;
    uint64_t distance = read_encoded(&before, encoding);
    if (distance == 0)
        return true;
    distance += copy.origin - (builder->frames.start + copy.offset);
    overwrite(out, after.position, distance, encoded_width(encoding));
    return read_encoded(&after, encoding) == distance;
}

/* DW_CFA_set_loc holds a pointer too. No unwinder gets past an operation that it does not know. */
static bool carry_locations(Builder *builder, CopiedRecord copy, const UnwindEntry *entry)
{
    if (!memchr(entry->instructions.data, DW_CFA_set_loc, entry->instructions.size))
        return true;
    Cursor cursor = entry_instructions(builder->module, entry);
    for (;;) {
        uint64_t operand = cursor_address(&cursor) + 1 - entry->address;
        FrameOperation operation;
        if (!read_operation(&cursor, entry->common, &operation))
            return true;
        if (operation.code == DW_CFA_set_loc &&
            !carry_pointer(builder, copy, operand, entry->common->address_encoding))
            return false;
    }
}

/* Returns the offset of the CIE's one copy, or NO_INDEX if it cannot be carried over. */
static uint32_t copy_common(Builder *builder, const CommonEntry *common)
{
    uint32_t offset = map_get(&builder->copied_commons, common->record.address);
    if (offset != NO_INDEX)
        return offset;
    CopiedRecord copy = copy_record(builder, common->record.address, common->record.bytes);
    if (common->personality_field &&
        !carry_pointer(builder, copy, common->personality_field, common->personality_encoding))
        return NO_INDEX;
    map_put(&builder->scratch, &builder->copied_commons, copy.origin, (uint32_t)copy.offset);
    return (uint32_t)copy.offset;
}

static void link_and_index(Builder *builder, size_t offset, uint32_t common_offset, uint64_t code)
{
    size_t field = offset + RECORD_FIELD_BYTES;
    overwrite(&builder->frames.buffer, field, field - common_offset, RECORD_FIELD_BYTES);
    vec_push(&builder->scratch, &builder->entries,
             (IndexEntry){code, builder->frames.start + offset});
}

static bool copy_entry(Builder *builder, const UnwindEntry *entry)
{
    const CommonEntry *common = entry->common;
    uint32_t common_offset = copy_common(builder, common);
    if (common_offset == NO_INDEX)
        return false;
    CopiedRecord copy =
        copy_record(builder, entry->address, entry_record_bytes(builder->module, entry));
    link_and_index(builder, copy.offset, common_offset, entry->range.start);
    return carry_pointer(builder, copy, RECORD_HEADER_BYTES, common->address_encoding) &&
           (!entry->table_field ||
            carry_pointer(builder, copy, entry->table_field, common->table_encoding)) &&
           carry_locations(builder, copy, entry);
}

static size_t begin_record(Buffer *out)
{
    write_unsigned(out, 0, RECORD_HEADER_BYTES);
    return out->size - RECORD_HEADER_BYTES;
}

static void end_record(Buffer *out, size_t offset)
{
    write_padding(out, RECORD_ALIGNMENT, DW_CFA_nop);
    overwrite(out, offset, out->size - offset - RECORD_FIELD_BYTES, RECORD_FIELD_BYTES);
}

static uint32_t write_common(Builder *builder, TablePointer personality)
{
    Buffer *out = &builder->frames.buffer;
    size_t offset = begin_record(out);
    write_byte(out, FORMAT_VERSION);
    write_string(out, personality.address ? "zPLR" : "zR");
    write_uleb(out, 1);
    write_sleb(out, -FRAME_SLOT_BYTES);
    write_byte(out, DWARF_RETURN_ADDRESS);

    /* An encoding for each letter after the z, and the personality after its own. */
    write_uleb(out, personality.address ? strlen("PLR") + RELATIVE_POINTER_BYTES : strlen("R"));
    if (personality.address) {
        write_byte(out, relative_pointer_encoding(personality.indirect));
        write_relative_pointer(&builder->frames, personality.address);
        write_byte(out, RELATIVE_POINTER);
    }
    write_byte(out, RELATIVE_POINTER);

    static const FrameRow nothing;
    frame_write_change(out, builder->module, 0, &nothing, &FRAME_AT_ENTRY);
    end_record(out, offset);
    return (uint32_t)offset;
}

static uint32_t common_for(Builder *builder, TablePointer personality)
{
    uint64_t key = personality.address << 1 | personality.indirect;
    uint32_t offset = map_get(&builder->new_commons, key);
    if (offset == NO_INDEX) {
        offset = write_common(builder, personality);
        map_put(&builder->scratch, &builder->new_commons, key, offset);
    }
    return offset;
}

static void write_entry(Builder *builder, const FrameDescription *fragment, uint64_t table)
{
    uint32_t common_offset = common_for(builder, fragment->personality);
    Buffer *out = &builder->frames.buffer;
    size_t offset = begin_record(out);
    link_and_index(builder, offset, common_offset, fragment->range.start);
    write_relative_pointer(&builder->frames, fragment->range.start);
    write_distance(&builder->frames, fragment->range.start, fragment->range.end);
    write_uleb(out, fragment->personality.address ? RELATIVE_POINTER_BYTES : 0);
    if (fragment->personality.address)
        write_relative_pointer(&builder->frames, table);
    write_bytes(out, fragment->instructions.data, fragment->instructions.size);
    end_record(out, offset);
}

/* Returns the address of each fragment's table, or 0. Only a personality would read one. */
static uint64_t *write_exception_tables(Builder *builder, const FrameDescription *fragments,
                                        uint32_t count)
{
    uint64_t *addresses = arena_array(&builder->scratch, uint64_t, count);
    Buffer scratch = {0};
    for (uint32_t i = 0; i < count; i++) {
        if (!fragments[i].handlers || !fragments[i].personality.address)
            continue;
        addresses[i] = table_position(&builder->exceptions);
        write_exception_table(&builder->exceptions, &fragments[i], &scratch);
    }
    buffer_free(&scratch);
    return addresses;
}

static void write_index(Builder *builder)
{
    TableWriter *index = &builder->index;
    write_byte(&index->buffer, FORMAT_VERSION);
    write_byte(&index->buffer, RELATIVE_POINTER);
    write_byte(&index->buffer, DW_EH_PE_udata4);
    write_byte(&index->buffer, DW_EH_PE_datarel | DW_EH_PE_sdata4);
    write_relative_pointer(index, builder->frames.start);
    write_unsigned(&index->buffer, builder->entries.count, sizeof(uint32_t));
    VEC_EACH (entry, &builder->entries) {
        write_distance(index, index->start, entry->code);
        write_distance(index, index->start, entry->record);
    }
}

static bool build(Builder *builder, const UnwindTable *original, const FrameDescription *fragments,
                  uint32_t count, Error *err)
{
    const uint64_t *tables = write_exception_tables(builder, fragments, count);

    builder->frames.start = align_up(table_position(&builder->exceptions), FRAMES_ALIGNMENT);
    for (uint32_t i = 0; i < original->entries.count; i++)
        if (!copy_entry(builder, &original->entries.items[i]))
            return error_set(err,
                             "the unwind entry for 0x%" PRIx64 " cannot be copied: one of its "
                             "pointers needs a relocation or would not reach",
                             original->entries.items[i].range.start);
    for (uint32_t i = 0; i < count; i++)
        if (fragments[i].range.start < fragments[i].range.end)
            write_entry(builder, &fragments[i], tables[i]);
    write_unsigned(&builder->frames.buffer, 0, RECORD_FIELD_BYTES); /* the terminator */

    builder->index.start = align_up(table_position(&builder->frames), RECORD_ALIGNMENT);
    write_index(builder);
    if (builder->exceptions.out_of_reach || builder->frames.out_of_reach ||
        builder->index.out_of_reach)
        return error_set(err, "the new unwind tables would lie over 2 GB from what they describe");
    return true;
}

static PlacedBytes finish(TableWriter *table, Arena *arena)
{
    return (PlacedBytes){table->start, buffer_finish(&table->buffer, arena)};
}

bool frames_build(const Module *module, const UnwindTable *original,
                  const FrameDescription *fragments, uint32_t count, uint64_t address, Arena *arena,
                  FrameTables *tables, Error *err)
{
    Builder builder = {.module = module, .exceptions.start = address};
    bool built = build(&builder, original, fragments, count, err);
    arena_free(&builder.scratch);
    tables->exceptions = finish(&builder.exceptions, arena);
    tables->frames = finish(&builder.frames, arena);
    tables->index = finish(&builder.index, arena);
    return built || error_wrap(err, "%s", module->path);
}
