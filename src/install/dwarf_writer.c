/* dwarf_writer.c - writes a twin unit's entries, abbreviations and lists. */
#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "install/debug_units.h"

enum { OLDEST_WRITTEN_VERSION = 4, ADDRESS_INDEX_VERSION = 2 };

static Buffer *addition(const EntryWriter *writer, DebugKind kind)
{
    return &writer->job->changes->additions[kind];
}

size_t begin_dwarf_table(Buffer *out, uint8_t offset_bytes)
{
    if (offset_bytes == sizeof(uint64_t))
        write_unsigned(out, UINT32_MAX, sizeof(uint32_t));
    write_unsigned(out, 0, offset_bytes);
    return out->size;
}

void end_dwarf_table(Buffer *out, size_t start, uint8_t offset_bytes)
{
    uint64_t length = out->size - start;
    memcpy(out->data + start - offset_bytes, &length, offset_bytes);
}

static Edit write_blank_offset(const UnitJob *job, Buffer *out, DebugKind from, DebugKind target,
                               uint64_t offset)
{
    Field field = {offset, out->size, (uint8_t)from, job->unit.offset_bytes, false};
    write_unsigned(out, 0, field.width);
    return (Edit){field, (uint8_t)target, true};
}

/* Appends to one section an offset into what the unit adds to another. */
static void write_section_offset(UnitJob *job, DebugKind from, DebugKind target, uint64_t offset)
{
    vec_push(job->kept, &job->changes->edits,
             write_blank_offset(job, &job->changes->additions[from], from, target, offset));
}

static bool has_headed_lists(const EntryWriter *writer)
{
    return writer->job->unit.version >= FIRST_VERSION_WITH_HEADED_LISTS;
}

static void write_address_index(EntryWriter *writer, const RangeVec *code)
{
    Buffer *out = addition(writer, DEBUG_ARANGES);
    size_t start = begin_dwarf_table(out, writer->job->unit.offset_bytes);
    write_unsigned(out, ADDRESS_INDEX_VERSION, sizeof(uint16_t));
    write_section_offset(writer->job, DEBUG_ARANGES, DEBUG_INFO, 0);
    write_byte(out, ADDRESS_BYTES);
    write_byte(out, 0); /* no segments */
    write_padding(out, 2 * ADDRESS_BYTES, 0);
    VEC_EACH (range, code) {
        write_unsigned(out, range->start, ADDRESS_BYTES);
        write_unsigned(out, range->end - range->start, ADDRESS_BYTES);
    }
    write_bytes(out, &(AddressRange){0}, sizeof(AddressRange));
    end_dwarf_table(out, start, writer->job->unit.offset_bytes);
}

void begin_twin(EntryWriter *writer, UnitJob *job, const RangeVec *code)
{
    *writer = (EntryWriter){.job = job, .base_address = code->items[0].start};
    Buffer *out = addition(writer, DEBUG_INFO);
    writer->start = begin_dwarf_table(out, job->unit.offset_bytes);
    write_unsigned(out, MAX(job->unit.version, OLDEST_WRITTEN_VERSION), sizeof(uint16_t));
    if (has_headed_lists(writer))
        write_bytes(out, (uint8_t[]){DW_UT_compile, ADDRESS_BYTES}, 2);
    write_section_offset(job, DEBUG_INFO, DEBUG_ABBREV, 0);
    if (!has_headed_lists(writer))
        write_byte(out, ADDRESS_BYTES);

    /* An index of the twins alone would hide the other units from a reader that trusts it. */
    if (job->input->sections[DEBUG_ARANGES].size)
        write_address_index(writer, code);
}

/* If the first table of locations has an offset for each list, readelf needs that of all. */
static uint32_t count_list_offsets(const UnitJob *job, DebugKind kind)
{
    Reader reader = reader_over(job->unit.sections[kind]);
    uint64_t length;
    read_initial_length(&reader, &length);
    read_bytes(&reader, sizeof(uint32_t)); /* the version and two sizes */
    uint32_t count = 0;
    if (kind == DEBUG_LOCLISTS && read_unsigned(&reader, sizeof(uint32_t)) > 0)
        VEC_EACH (edit, &job->changes->edits)
            count += edit->target == kind;
    return count;
}

static void put_header_before_lists(UnitJob *job, DebugKind kind)
{
    Buffer *lists = &job->changes->additions[kind], table = {0};
    if (lists->size == 0)
        return;
    uint8_t width = job->unit.offset_bytes;
    uint64_t count = count_list_offsets(job, kind);
    size_t start = begin_dwarf_table(&table, width);
    write_unsigned(&table, job->unit.version, sizeof(uint16_t));
    write_bytes(&table, (uint8_t[]){ADDRESS_BYTES, 0 /* no segments */}, 2);
    write_unsigned(&table, count, sizeof(uint32_t));
    uint64_t header_size = table.size + count * width;
    VEC_EACH (edit, &job->changes->edits) {
        if (edit->target == kind && count)
            write_unsigned(&table, count * width + edit->field.value, width);
        edit->field.value += edit->target == kind ? header_size : 0;
    }
    write_bytes(&table, lists->data, lists->size);
    end_dwarf_table(&table, start, width);
    buffer_free(lists);
    *lists = table;
}

void end_twin(EntryWriter *writer)
{
    end_dwarf_table(addition(writer, DEBUG_INFO), writer->start, writer->job->unit.offset_bytes);
    put_header_before_lists(writer->job, DEBUG_RNGLISTS);
    put_header_before_lists(writer->job, DEBUG_LOCLISTS);
    write_byte(addition(writer, DEBUG_ABBREV), 0);
    buffer_free(&writer->layout);
    buffer_free(&writer->values);
}

void begin_entry(EntryWriter *writer, uint32_t tag, bool has_children)
{
    writer->layout.size = writer->values.size = writer->offsets.count = 0;
    write_uleb(&writer->layout, tag);
    write_byte(&writer->layout, has_children);
}

static uint32_t abbreviate(EntryWriter *writer)
{
    uint64_t key = XXH3_64bits(writer->layout.data, writer->layout.size);
    uint32_t code = map_get(&writer->code_of_layout, key);
    if (code != NO_INDEX)
        return code;
    code = writer->code_of_layout.count + 1;
    map_put(writer->job->unit.arena, &writer->code_of_layout, key, code);
    Buffer *out = addition(writer, DEBUG_ABBREV);
    write_uleb(out, code);
    write_bytes(out, writer->layout.data, writer->layout.size);
    write_unsigned(out, 0, 2); /* no name and no form */
    return code;
}

void end_entry(EntryWriter *writer)
{
    Buffer *out = addition(writer, DEBUG_INFO);
    write_uleb(out, abbreviate(writer));
    VEC_EACH (edit, &writer->offsets) {
        edit->field.offset += out->size;
        vec_push(writer->job->kept, &writer->job->changes->edits, *edit);
    }
    write_bytes(out, writer->values.data, writer->values.size);
}

void end_children(EntryWriter *writer)
{
    write_byte(addition(writer, DEBUG_INFO), 0);
}

Buffer *add_attribute(EntryWriter *writer, uint32_t name, uint32_t form)
{
    write_uleb(&writer->layout, name);
    write_uleb(&writer->layout, form);
    return form == DW_FORM_implicit_const ? &writer->layout : &writer->values;
}

void add_offset(EntryWriter *writer, uint32_t name, DebugKind target, uint64_t offset)
{
    Buffer *out = add_attribute(writer, name, DW_FORM_sec_offset);
    vec_push(writer->job->unit.arena, &writer->offsets,
             write_blank_offset(writer->job, out, DEBUG_INFO, target, offset));
}

void begin_dwarf_list(EntryWriter *writer, uint32_t name)
{
    DebugKind kind = list_kind(&writer->job->unit, name != DW_AT_ranges);
    add_offset(writer, name, kind, addition(writer, kind)->size);
}

void write_list_item(EntryWriter *writer, AddressRange range, const Buffer *expression)
{
    Buffer *out = addition(writer, list_kind(&writer->job->unit, expression));
    range = (AddressRange){range.start - writer->base_address, range.end - writer->base_address};
    if (has_headed_lists(writer)) {
        write_byte(out, expression ? DW_LLE_offset_pair : DW_RLE_offset_pair);
        write_uleb(out, range.start);
        write_uleb(out, range.end);
    } else {
        write_bytes(out, &range, sizeof range);
    }
    if (!expression)
        return;
    if (has_headed_lists(writer))
        write_uleb(out, expression->size);
    else
        write_unsigned(out, expression->size, sizeof(uint16_t));
    write_bytes(out, expression->data, expression->size);
}

void end_dwarf_list(EntryWriter *writer, bool of_locations)
{
    write_bytes(addition(writer, list_kind(&writer->job->unit, of_locations)), &(AddressRange){0},
                has_headed_lists(writer) ? 1 : sizeof(AddressRange));
}

void add_code_ranges(EntryWriter *writer, const RangeVec *ranges)
{
    const AddressRange *first = ranges->items;
    if (ranges->count == 1) {
        write_unsigned(add_attribute(writer, DW_AT_low_pc, DW_FORM_addr), first->start,
                       ADDRESS_BYTES);
        write_unsigned(add_attribute(writer, DW_AT_high_pc, DW_FORM_data4),
                       first->end - first->start, sizeof(uint32_t));
        return;
    }
    begin_dwarf_list(writer, DW_AT_ranges);
    VEC_EACH (range, ranges)
        write_list_item(writer, *range, NULL);
    end_dwarf_list(writer, false);
}
