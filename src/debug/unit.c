/* unit.c - cuts a unit's line table into rows that each lie in one scope. */
#include "debug/unit.h"

#include <dwarf.h>
#include <unistd.h>

#include "debug/paths.h"

static const char *string_attribute(Dwarf_Die *entry, unsigned name)
{
    Dwarf_Attribute attribute;
    return dwarf_formstring(dwarf_attr(entry, name, &attribute));
}

static void open_table(UnitReader *reader, Dwarf_CU *unit, FileTable *table)
{
    Dwarf_Die root;
    Dwarf_Attribute attribute;
    Dwarf_Word offset;
    if (dwarf_cu_info(unit, NULL, NULL, &root, NULL, NULL, NULL, NULL) != 0 ||
        !dwarf_attr(&root, DW_AT_stmt_list, &attribute))
        return;
    bool is_shared = dwarf_cu_getdwarf(unit) == reader->shared.dwarf;
    table->is_damaged =
        dwarf_formudata(&attribute, &offset) != 0 ||
        !line_program_open(&table->program, &(is_shared ? &reader->shared : &reader->own)->sections,
                           offset, string_attribute(&root, DW_AT_comp_dir), &reader->arena);
    table->numbers = arena_indexes(&reader->arena, table->program.files.count);
}

FileTable *unit_files(UnitReader *reader, Dwarf_CU *unit)
{
    uint32_t known = map_get(&reader->table_of_unit, (uintptr_t)unit);
    if (known != NO_INDEX)
        return reader->tables.items[known];
    FileTable *table = arena_array(&reader->arena, FileTable, 1);
    open_table(reader, unit, table);
    map_put(&reader->arena, &reader->table_of_unit, (uintptr_t)unit, reader->tables.count);
    vec_push(&reader->arena, &reader->tables, table);
    return table;
}

uint32_t file_number(UnitReader *reader, FileTable *table, uint64_t file)
{
    if (file >= table->program.files.count)
        return NO_INDEX;
    if (table->numbers[file] == NO_INDEX) {
        const char *path = line_program_path(&table->program, file, &reader->arena);
        if (!path)
            return NO_INDEX;
        table->numbers[file] = reader->files.count;
        vec_push(&reader->arena, &reader->files, path);
    }
    return table->numbers[file];
}

/* A unit that does not say where its code is has to be read. */
static bool is_wanted(Dwarf_Die *root, const AddressVec *wanted)
{
    if (!wanted)
        return true;
    Dwarf_Addr base, start, end;
    ptrdiff_t next = 0;
    bool has_ranges = false;
    while ((next = dwarf_ranges(root, next, &base, &start, &end)) > 0) {
        uint32_t first = vec_count_below(wanted, start);
        if (start && first < wanted->count && wanted->items[first] < end)
            return true;
        has_ranges = true;
    }
    return next < 0 || !has_ranges;
}

static bool is_special_file(const char *path)
{
    return access(path, F_OK) == 0 && !path_is_file(path);
}

/* With split DWARF the scopes are in a .dwo file. libdw would wait forever for a pipe there. */
static Dwarf_Die root_of_scopes(Unit *unit, Dwarf_Die *root)
{
    const char *name = string_attribute(root, DW_AT_dwo_name);
    name = name ? name : string_attribute(root, DW_AT_GNU_dwo_name);
    if (!name)
        return *root;
    Arena *arena = &unit->reader->arena;
    const char *path = path_join(arena, string_attribute(root, DW_AT_comp_dir), name);
    Dwarf_Die split = {0};
    if (!is_special_file(path_join(arena, unit->reader->folder, name)) &&
        !is_special_file(path_join(arena, unit->reader->folder, path)))
        dwarf_cu_info(root->cu, NULL, NULL, NULL, &split, NULL, NULL, NULL);
    unit->missing_part = split.addr ? NULL : path;
    return split.addr ? split : *root;
}

typedef struct {
    Unit *unit;
    FileTable *files;
    ScopeMap map;
    Sequence sequence;
    uint32_t next_bound; /* the first that lies after the rows so far */
} Cutter;

static bool same_position(SourcePosition a, SourcePosition b)
{
    return a.file == b.file && a.line == b.line && a.column == b.column &&
           a.discriminator == b.discriminator;
}

static void add_row(Cutter *cutter, SourceRow row)
{
    Unit *unit = cutter->unit;
    if (cutter->sequence.row_count && vec_last(&unit->rows).scope == row.scope &&
        same_position(vec_last(&unit->rows).position, row.position)) {
        vec_last(&unit->rows).range.end = row.range.end;
        return;
    }
    vec_push(&unit->reader->scratch, &unit->rows, row);
    cutter->sequence.row_count++;
    cutter->sequence.has_scopes |= row.scope != NO_INDEX;
}

static void add_rows(Cutter *cutter, AddressRange range, SourcePosition position)
{
    const AddressVec *bounds = &cutter->map.bounds;
    while (range.start < range.end) {
        uint32_t next = cutter->next_bound;
        while (next < bounds->count && bounds->items[next] <= range.start)
            next++;
        uint64_t end = next < bounds->count ? MIN(bounds->items[next], range.end) : range.end;
        uint32_t scope = next ? cutter->map.scopes[next - 1] : NO_INDEX;
        add_row(cutter, (SourceRow){{range.start, end}, position, scope});
        cutter->next_bound = next;
        range.start = end;
    }
}

static void add_statement(Cutter *cutter, SourceStatement statement)
{
    Unit *unit = cutter->unit;
    const SourceStatement *last =
        cutter->sequence.statement_count ? &vec_last(&unit->statements) : NULL;
    if (statement.file == NO_INDEX || !statement.line ||
        (last && last->address == statement.address && last->file == statement.file &&
         last->line == statement.line))
        return;
    vec_push(&unit->reader->scratch, &unit->statements, statement);
    cutter->sequence.statement_count++;
}

/* Of several entries at one address, the last describes the instruction there. */
static bool add_sequence(Cutter *cutter, const LineEntry *first, const LineEntry *end)
{
    Unit *unit = cutter->unit;
    cutter->sequence = (Sequence){.range = {first->address, end->address},
                                  .first_row = unit->rows.count,
                                  .first_statement = unit->statements.count};
    cutter->next_bound = vec_count_below(&cutter->map.bounds, first->address);
    for (const LineEntry *entry = first; entry < end; entry++) {
        if (entry[1].address < entry->address)
            return false;
        SourcePosition position = entry->position;
        position.file = file_number(unit->reader, cutter->files, position.file);
        if (entry->is_statement && entry->address < end->address)
            add_statement(cutter, (SourceStatement){entry->address, position.file, position.line});
        add_rows(cutter, (AddressRange){entry->address, entry[1].address}, position);
    }
    vec_push(&unit->reader->arena, &unit->sequences, cutter->sequence);
    return true;
}

static bool add_sequences(Cutter *cutter, const LineEntries *entries)
{
    const Module *binary = cutter->unit->reader->binary;
    const LineEntry *first = entries->items;
    VEC_EACH (entry, entries) {
        if (!entry->ends_sequence)
            continue;
        if (is_linked_code(binary, first->address) && entry->address <= binary->image.end &&
            !add_sequence(cutter, first, entry))
            return false;
        first = entry + 1;
    }
    return true;
}

static bool read_rows(Unit *unit, Dwarf_Die *root)
{
    UnitReader *reader = unit->reader;
    Cutter cutter = {.unit = unit, .files = unit_files(reader, root->cu)};
    LineEntries entries = {0};
    if (cutter.files->is_damaged ||
        !line_program_run(&cutter.files->program, &entries, &reader->scratch))
        return false;
    if (!entries.count)
        return true;
    Dwarf_Die scopes = root_of_scopes(unit, root);
    if (!read_scopes(unit, &scopes, cutter.files, &cutter.map) || !add_sequences(&cutter, &entries))
        return false;
    vec_keep(&reader->arena, &unit->rows);
    vec_keep(&reader->arena, &unit->statements);
    vec_keep(&reader->arena, &unit->scopes);
    return true;
}

void read_unit(UnitReader *reader, Unit *unit, const AddressVec *wanted)
{
    unit->reader = reader;
    Dwarf_Die root;
    int tag = dwarf_offdie(reader->own.dwarf, unit->offset, &root) ? dwarf_tag(&root) : 0;
    bool has_code = tag == DW_TAG_compile_unit || tag == DW_TAG_skeleton_unit;
    bool is_sound = has_code ? !is_wanted(&root, wanted) || read_rows(unit, &root)
                             : tag == DW_TAG_partial_unit || tag == DW_TAG_type_unit;
    if (!is_sound)
        *unit = (Unit){.is_damaged = true};
    arena_reset(&reader->scratch);
}
