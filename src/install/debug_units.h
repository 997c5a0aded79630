/* debug_units.h - what becomes of each compilation unit. Private to src/install.
 *
 * A unit with moved functions gets a twin: a new unit that describes their copies. The twin has the
 * unit's version, list of files and table of strings, so most attributes are copied
 * as they are, and it refers to the unit for types and for functions that were inlined.
 *
 * The unit itself still describes the original code, which may run. It is changed only so that no
 * debugger finds a place for a breakpoint inside a patch. */
#pragma once

#include "debug/line_program.h"
#include "install/dwarf_reader.h"
#include "install/spans.h"

/* Bytes that a jump to a copy has taken over. */
typedef struct {
    uint64_t start; /* before `jump` if an endbr64 was kept */
    uint64_t jump, end;
    bool is_entry;
} PatchedCode;

/* What all units share. */
typedef struct {
    const Module *module;
    const Overlay *overlay;
    Bytes sections[DEBUG_KIND_COUNT];
    MovedVec moved;           /* empty if the overlay has no origins */
    VEC(PatchedCode) patches; /* sorted */
    atomic_int_fast64_t *allowance;
} DebugInput;

/* A field's new value. It holds an offset into what the unit adds to section `target`, unless that
 * is DEBUG_KIND_COUNT. */
typedef struct {
    Field field;
    uint8_t target;
    bool is_in_addition; /* the field's own offset is into what the unit adds */
} Edit;

typedef struct {
    Buffer additions[DEBUG_KIND_COUNT];
    VEC(Edit) edits;
    uint64_t program_offset; /* in .debug_line, of the bytes that `program` replaces */
    Buffer program;
    AddressVec split_starts; /* of a split unit: its rows that started inside a jump */
} UnitChanges;

/* The work on one unit. */
typedef struct {
    const DebugInput *input;
    DwarfUnit unit;
    UnitChanges *changes;
    Arena *kept;    /* for the changes */
    Arena *scratch; /* for one function; the unit's own arena lasts as long as the job */
    Decoder *decoder;
    List list; /* for whoever reads one */

    Field table_offset;
    Bytes table_header; /* of the line table, after its length */
    uint8_t table_offset_bytes;
    LineProgram program;
    LineEntries rows; /* sorted; a row that ends a sequence starts a gap */
} UnitJob;

/* debug_units.c */

/* A unit with damaged entries gets only the changes to its line table. */
void change_unit(UnitJob *job, uint64_t offset, Arena *arena);
void free_changes(UnitChanges *changes);

/* dwarf_writer.c */

/* A unit or a table starts with its length, which is filled in when it ends. */
size_t begin_dwarf_table(Buffer *out, uint8_t offset_bytes);
void end_dwarf_table(Buffer *out, size_t start, uint8_t offset_bytes);

/* Collects one entry's attributes, and finds or makes an abbreviation for them. */
typedef struct {
    UnitJob *job;
    uint64_t base_address;
    Buffer layout, values;
    VEC(Edit) offsets; /* into `values` */
    IndexMap code_of_layout;
    size_t start; /* of the unit, after its length */
} EntryWriter;

void begin_twin(EntryWriter *writer, UnitJob *job, const RangeVec *code);
void end_twin(EntryWriter *writer);

void begin_entry(EntryWriter *writer, uint32_t tag, bool has_children);
void end_entry(EntryWriter *writer);
void end_children(EntryWriter *writer);

/* The caller appends the value to the buffer that this returns. */
Buffer *add_attribute(EntryWriter *writer, uint32_t name, uint32_t form);
void add_offset(EntryWriter *writer, uint32_t name, DebugKind target, uint64_t offset);
void add_code_ranges(EntryWriter *writer, const RangeVec *ranges);

/* A list is begun as the value of an attribute, then filled, and ended. */
void begin_dwarf_list(EntryWriter *writer, uint32_t name);
void write_list_item(EntryWriter *writer, AddressRange range, const Buffer *expression);
void end_dwarf_list(EntryWriter *writer, bool of_locations);

/* twin_unit.c */

/* An entry for the twin to repeat: a moved function, or a static variable. */
typedef struct {
    uint64_t offset;    /* 0 for a function that has no entry */
    uint32_t namespace; /* in Members.namespaces, or NO_INDEX */
    uint32_t moved;     /* NO_INDEX for a variable */
} Member;

typedef struct {
    uint64_t offset;
    uint32_t parent, depth;
} Namespace;

typedef struct {
    VEC(Member) members;
    VEC(Namespace) namespaces;
} Members;

enum { MAX_NESTING = 1024 };

void write_twin(UnitJob *job, const Members *members);

/* line_tables.c */
bool read_line_table(UnitJob *job, LineEntries *entries);

/* Appends the program for whole sequences. */
void write_line_program(const UnitJob *job, const LineEntries *entries, Buffer *out);

/* Starts a table with the unit's own header among the additions, for end_dwarf_table to end. */
size_t begin_line_table(UnitJob *job);

/* The innermost scope that a debugger sees. */
typedef struct {
    uint32_t *parts[CODE_PART_COUNT]; /* at each byte */
    uint32_t *left_out;               /* in the original, for each of Spans.left_out */
} ScopeOwners;

/* Sorted: where a statement starts that has a copy at a lower address too. */
AddressVec find_repeats(UnitJob *job, const Moved *moved, const Spans *spans);

void write_copied_lines(UnitJob *job, const Moved *moved, const Spans *spans,
                        const ScopeOwners *owners, const AddressVec *repeats);

/* patched_code.c */
void list_patched_code(DebugInput *input, const MovedVec *moved, Arena *arena);
bool is_near_patch(const DebugInput *input, AddressRange range);
void clear_lines_from_patches(UnitJob *job, const LineEntries *entries);
void clear_scope_from_patches(UnitJob *job, const Entry *entry);

/* Adds the edits for the scopes of all split units to the first unit's. */
void clear_split_scopes_from_patches(const DebugInput *input, UnitChanges *changes, uint32_t count,
                                     Arena *arena);
