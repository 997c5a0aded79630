/* unwind.c - finds a module's unwind entries. The search table in .eh_frame_hdr comes first, as it
 * does for a running program; then a walk over .eh_frame; and with no trace of either, a scan. */
#include "elf/unwind.h"

#include <inttypes.h>

#include "base/map.h"
#include "elf/load.h"
#include "elf/records.h"

enum { INDEX_VERSION = 1, INDEX_ENCODING = DW_EH_PE_datarel | DW_EH_PE_sdata4 };

typedef struct {
    const Module *module;
    Arena *arena;
    UnwindTable table;
    VEC(CommonEntry *) commons;
    IndexMap common_at;   /* from an address to an index into `commons` */
    uint64_t bytes_taken; /* records that overlap could otherwise cost more than the file's size */
} Collector;

static bool take_record(Collector *collector, const Record *record)
{
    AddressRange *frames = &collector->table.frames;
    frames->start = frames->end ? MIN(frames->start, record->address) : record->address;
    frames->end = MAX(frames->end, record->address + record->bytes.size);
    collector->bytes_taken += record->bytes.size;
    return collector->bytes_taken <= collector->module->file.size;
}

static const CommonEntry *find_common(Collector *collector, uint64_t address)
{
    uint32_t index = map_get(&collector->common_at, address);
    if (index != NO_INDEX)
        return collector->commons.items[index];

    Record record;
    CommonEntry common;
    if (!record_read(collector->module, address, &record) ||
        !record_read_common(collector->module, &record, &common) ||
        !take_record(collector, &record))
        return NULL;
    common_run_instructions(collector->module, &common);
    map_put(collector->arena, &collector->common_at, address, collector->commons.count);
    vec_push(collector->arena, &collector->commons,
             (CommonEntry *)arena_copy(collector->arena, &common, 1, sizeof common));
    return vec_last(&collector->commons);
}

static bool add_record(Collector *collector, const Record *record)
{
    if (record->is_common)
        return find_common(collector, record->address) != NULL;
    const CommonEntry *common = find_common(collector, record->common_address);
    UnwindEntry entry;
    if (!common || !record_read_entry(collector->module, record, common, &entry) ||
        !take_record(collector, record))
        return false;

    /* Linkers leave the entries of discarded code behind, empty or at address 0. */
    const AddressRange *code = code_around(collector->module, entry.range.start);
    if (code && entry.range.start != 0 && entry.range.start < entry.range.end) {
        entry.range.end = MIN(entry.range.end, code->end);
        vec_push(collector->arena, &collector->table.entries, entry);
    }
    return true;
}

static bool malformed(uint64_t address, Error *err)
{
    return error_set(err, "the record at 0x%" PRIx64 " is malformed", address);
}

static bool is_terminator(const Module *module, uint64_t address)
{
    Reader reader = reader_over(module_bytes_at(module, address));
    return read_unsigned(&reader, RECORD_FIELD_BYTES) == 0;
}

/* Adds records up to a terminator or `end`, and leaves `address` there or at a malformed one. */
static bool add_chain(Collector *collector, uint64_t *address, uint64_t end)
{
    while (*address < end && !is_terminator(collector->module, *address)) {
        Record record;
        if (!record_read(collector->module, *address, &record) ||
            record.bytes.size > end - *address || !add_record(collector, &record))
            return false;
        *address += record.bytes.size;
    }
    return true;
}

/* An object file may bring a terminator of its own, so a section can hold several chains. */
static bool add_section(Collector *collector, const Elf64_Shdr *section, Error *err)
{
    if (module_bytes_at(collector->module, section->sh_addr).size < section->sh_size)
        return error_set(err, ".eh_frame is not loaded");
    uint64_t end = section->sh_addr + section->sh_size;
    for (uint64_t address = section->sh_addr; address < end; address += RECORD_FIELD_BYTES)
        if (!add_chain(collector, &address, end))
            return malformed(address, err);
    return true;
}

static bool add_search_table(Collector *collector, Cursor *index, uint64_t count, Error *err)
{
    if (count > reader_remaining(&index->reader) / (2 * sizeof(int32_t)))
        return error_set(err, "the search table is cut short");
    collector->table.entries.items = arena_reserve(collector->arena, count, sizeof(UnwindEntry));
    collector->table.entries.capacity = (uint32_t)count;
    for (uint64_t i = 0; i < count; i++) {
        read_bytes(&index->reader, sizeof(int32_t)); /* the start, which the record repeats */
        uint64_t address = index->start + read_encoded(&index->reader, INDEX_ENCODING);
        Record record;
        if (!record_read(collector->module, address, &record) || record.is_common ||
            !add_record(collector, &record))
            return malformed(address, err);
    }
    return true;
}

static const Elf64_Shdr *frames_section(const Module *module)
{
    const Elf64_Shdr *section = module_section(module, ".eh_frame");
    return section && (section->sh_flags & SHF_ALLOC) ? section : NULL;
}

static bool add_indexed(Collector *collector, const Elf64_Phdr *segment, Error *err)
{
    Cursor index = cursor_at(collector->module, segment->p_vaddr);
    index.reader.bytes.size = MIN(index.reader.bytes.size, segment->p_memsz);
    uint8_t version = read_byte(&index.reader);
    uint8_t frames_encoding = read_byte(&index.reader);
    uint8_t count_encoding = read_byte(&index.reader);
    uint8_t table_encoding = read_byte(&index.reader);
    uint64_t frames = read_pointer(&index, frames_encoding).address;
    bool has_table = count_encoding != DW_EH_PE_omit && table_encoding == INDEX_ENCODING;
    uint64_t count = has_table ? read_encoded(&index.reader, count_encoding) : 0;
    if (index.reader.failed || version != INDEX_VERSION)
        return error_set(err, ".eh_frame_hdr is malformed");

    if (has_table)
        return add_search_table(collector, &index, count, err);
    const Elf64_Shdr *section = frames_section(collector->module);
    if (section)
        return add_section(collector, section, err);
    return add_chain(collector, &frames, UINT64_MAX) || malformed(frames, err);
}

/* Data is all but certain not to pass for a CIE followed by FDEs that point at it and at code, so
 * every such chain is taken. */
static void scan_segment(Collector *collector, const Elf64_Phdr *segment)
{
    uint64_t end = segment->p_vaddr + segment->p_filesz;
    for (uint64_t address = align_up(segment->p_vaddr, RECORD_FIELD_BYTES); address < end;
         address = align_up(address + 1, RECORD_FIELD_BYTES)) {
        Record first, second;
        if (!record_read(collector->module, address, &first))
            continue;
        bool starts_chain = first.is_common &&
                            record_read(collector->module, address + first.bytes.size, &second) &&
                            second.common_address == address;
        bool resumes_chain =
            !first.is_common && map_get(&collector->common_at, first.common_address) != NO_INDEX;
        if (starts_chain || resumes_chain)
            (void)add_chain(collector, &address, end); /* what follows a chain may be anything */
    }
}

static bool collect(Collector *collector, Error *err)
{
    const Module *module = collector->module;
    const Elf64_Phdr *index = module_segment(module, PT_GNU_EH_FRAME);
    if (index && index->p_memsz > 0)
        return add_indexed(collector, index, err);
    const Elf64_Shdr *section = frames_section(module);
    if (section)
        return add_section(collector, section, err);

    /* A static program hands its frames to the unwinder itself, and needs no header for them. */
    for (uint32_t i = 0; i < module->loads.count && !module->section_names; i++)
        if (!(module->loads.items[i].p_flags & PF_W))
            scan_segment(collector, &module->loads.items[i]);
    return true;
}

/* Folded functions share a start. An unwinder looks only at the last entry that starts at or
 * before an address, so an entry ends in effect where the next one starts. */
static void make_disjoint(UnwindTable *table)
{
    UnwindEntry *entries = table->entries.items;
    uint32_t kept = 0;
    for (uint32_t i = 0; i < table->entries.count; i++) {
        if (kept > 0 && entries[kept - 1].range.start == entries[i].range.start)
            kept--;
        if (kept > 0)
            entries[kept - 1].range.end = MIN(entries[kept - 1].range.end, entries[i].range.start);
        entries[kept++] = entries[i];
    }
    table->entries.count = kept;
}

bool unwind_read(const Module *module, Arena *arena, UnwindTable *table, Error *err)
{
    *table = (UnwindTable){0};
    Collector collector = {.module = module, .arena = arena};
    if (!collect(&collector, err))
        return error_wrap(err, "%s: corrupt unwind tables", module->path);
    *table = collector.table;
    vec_sort_by_address(&table->entries);
    make_disjoint(table);
    return true;
}
