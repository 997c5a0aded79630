/* dwarf_reader.h - the entries and lists of one unit, of DWARF 2 to 5. Private to src/install.
 *
 * libdw does not serve here: it says what a value means, but not which bytes hold it, and those are
 * what gets copied and changed. */
#pragma once

#include <dwarf.h>
#include <stdatomic.h>

#include "base/bytes.h"
#include "base/map.h"
#include "base/vec.h"

typedef enum {
    DEBUG_INFO,
    DEBUG_ABBREV,
    DEBUG_LINE,
    DEBUG_ARANGES,
    DEBUG_RANGES,
    DEBUG_RNGLISTS,
    DEBUG_LOC,
    DEBUG_LOCLISTS,
    DEBUG_ADDR,
    DEBUG_STR,
    DEBUG_LINE_STR,
    DEBUG_KIND_COUNT,
} DebugKind;

enum { ADDRESS_BYTES = 8, FIRST_VERSION_WITH_HEADED_LISTS = 5 };

/* A number, and where it is stored. */
typedef struct {
    uint64_t value, offset;
    uint8_t kind, width;
    bool is_leb;
} Field;

typedef struct {
    uint32_t name, form;
    Field field; /* for an implicit constant only the value */
    Bytes raw;   /* all that the entry holds for it */
    Bytes block; /* the contents of a block or an expression */
} Attribute;

typedef struct {
    uint64_t offset;
    uint32_t tag; /* 0 ends a row of siblings */
    bool has_children;
    VEC(Attribute) attributes;
} Entry;

typedef struct {
    uint32_t name, form;
    int64_t constant;
} AttributeLayout;

typedef struct {
    uint32_t tag, first, count;
    bool has_children;
} Abbreviation;

typedef struct {
    const Bytes *sections; /* by DebugKind */
    uint64_t offset;
    Reader reader; /* over .debug_info up to the unit's end; fails at any damage to the unit */
    uint8_t version, offset_bytes;
    VEC(Abbreviation) abbreviations;
    VEC(AttributeLayout) layouts;
    IndexMap abbreviation_of_code;
    Entry root;
    uint64_t base_address, address_table, range_table, location_table;
    atomic_int_fast64_t *allowance; /* see unit_spend */
    Arena *arena;
} DwarfUnit;

/* Any number of units and entries can name one table, list or piece of code. So the bytes that are
 * read or written for those come out of one allowance, which keeps time and memory linear. Whether
 * it runs out does not depend on the order of the units. False if the unit has failed. */
bool unit_spend(DwarfUnit *unit, uint64_t bytes);

/* Reads the length that starts a unit or a table, and returns the size of its offsets. */
uint8_t read_initial_length(Reader *reader, uint64_t *length);

/* Reads as far as the root's first child. False if it is damaged, or no unit with code. */
bool unit_open(DwarfUnit *unit, const Bytes *sections, uint64_t offset,
               atomic_int_fast64_t *allowance, Arena *arena);

/* Reuses the memory of `entry`, which is zeroed at first. After damage its tag is 0. */
void unit_read_entry(DwarfUnit *unit, Entry *entry);

/* Moves past the children of the entry that was just read, and overwrites it. */
void unit_skip_children(DwarfUnit *unit, Entry *entry);

/* NULL if it has none. */
const Attribute *entry_attribute(const Entry *entry, uint32_t name);

bool is_address_form(uint32_t form);

/* The address, which may be stored in the unit's table. */
Field attribute_address(DwarfUnit *unit, const Attribute *attribute);

Field read_fixed_field(Reader *reader, DebugKind kind, size_t width);
Field read_leb_field(Reader *reader, DebugKind kind);
Field indexed_address(DwarfUnit *unit, uint64_t index);

/* dwarf_lists.c */

typedef struct {
    AddressRange range;
    Field start, end;
    bool end_is_length;
    Bytes expression; /* in a list of locations */
} ListItem;

typedef VEC(ListItem) List;

static inline DebugKind list_kind(const DwarfUnit *unit, bool of_locations)
{
    if (unit->version >= FIRST_VERSION_WITH_HEADED_LISTS)
        return of_locations ? DEBUG_LOCLISTS : DEBUG_RNGLISTS;
    return of_locations ? DEBUG_LOC : DEBUG_RANGES;
}

/* Each replaces the list's contents. */
void read_code_ranges(DwarfUnit *unit, const Entry *entry, List *list);
void read_locations(DwarfUnit *unit, const Attribute *attribute, List *list);

bool is_location_list(const DwarfUnit *unit, const Attribute *attribute);

/* Replaces `out` by the expression as another unit can hold it. False if it names an entry by its
 * distance from the start of this one. */
bool detach_expression(DwarfUnit *unit, Bytes expression, Buffer *out);

enum { LAST_REGISTER_BIT = 63 };

/* Of a detached expression: a bit for each register that it reads, by DWARF's numbers. The frame
 * counts as the stack pointer, and the last bit stands for all higher ones. */
uint64_t expression_registers(const DwarfUnit *unit, const Buffer *expression);
