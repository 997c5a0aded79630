/* scopes.c - finds a unit's functions and inlined calls, and the innermost at each address. */
#include <dwarf.h>
#include <string.h>

#include "base/naming.h"
#include "base/prefixes.h"
#include "debug/unit.h"

enum {
    MAX_DEPTH = 4096,
    MAX_RANGES_PER_BYTE = 16, /* entries can share a list, which would take quadratic time */
    ATTRIBUTE_GNU_DISCRIMINATOR = 0x2136,
};

typedef struct {
    AddressRange range;
    uint32_t scope;
} ScopeRange;

typedef struct {
    Unit *unit;
    UnitReader *reader;
    Dwarf_CU *dwarf_unit;
    FileTable *files;
    Producer producer;
    uint64_t ranges_left;
    VEC(ScopeRange) ranges; /* sorted by scope */
    IndexVec enclosing;     /* for each entry above the current one: its scope, or NO_INDEX */
    IndexMap function_of_origin, body_at;
    bool failed;
} Walk;

/* This and the next take NULL for an attribute that is absent. */
static uint64_t number_or(Dwarf_Attribute *attribute, uint64_t absent)
{
    Dwarf_Word value;
    return attribute && dwarf_formudata(attribute, &value) == 0 ? value : absent;
}

static uint32_t file_in(Walk *walk, Dwarf_Attribute *attribute)
{
    if (!attribute)
        return NO_INDEX;
    FileTable *table =
        attribute->cu == walk->dwarf_unit ? walk->files : unit_files(walk->reader, attribute->cu);
    return file_number(walk->reader, table, number_or(attribute, NO_INDEX));
}

static Producer producer_of(Dwarf_Die *root)
{
    Dwarf_Attribute attribute;
    const char *name = dwarf_formstring(dwarf_attr(root, DW_AT_producer, &attribute));
    if (name && starts_with(name, "GNU "))
        return starts_with(name, "GNU AS ") ? PRODUCER_OTHER : PRODUCER_GCC;
    return name && (strstr(name, "clang") || strstr(name, "LLVM")) ? PRODUCER_LLVM : PRODUCER_OTHER;
}

static const char *function_name(Walk *walk, Dwarf_Die *entry, uint64_t address)
{
    static const unsigned names[] = {DW_AT_linkage_name, DW_AT_MIPS_linkage_name, DW_AT_name};
    Dwarf_Attribute attribute;
    for (size_t i = 0; i < COUNT(names); i++) {
        const char *name = dwarf_formstring(dwarf_attr_integrate(entry, names[i], &attribute));
        if (name && name[0])
            return name;
    }
    const Symbol *symbol = module_function_at(walk->reader->binary, address);
    return symbol ? symbol->name
                  : arena_printf(&walk->reader->arena, UNNAMED_FUNCTION_FORMAT,
                                 (unsigned long long)address);
}

static uint32_t add_function(Walk *walk, Dwarf_Die *entry, uint64_t address)
{
    Dwarf_Attribute attribute;
    DebugFunction function = {.name = function_name(walk, entry, address),
                              .producer = walk->producer};
    function.file = file_in(walk, dwarf_attr_integrate(entry, DW_AT_decl_file, &attribute));
    function.line = number_or(dwarf_attr_integrate(entry, DW_AT_decl_line, &attribute), 0);
    vec_push(&walk->reader->arena, &walk->reader->functions, function);
    return walk->reader->functions.count - 1;
}

static uint32_t inlined_function(Walk *walk, Dwarf_Die *entry, uint64_t address)
{
    Dwarf_Attribute attribute;
    Dwarf_Die origin;
    if (!dwarf_formref_die(dwarf_attr(entry, DW_AT_abstract_origin, &attribute), &origin))
        return add_function(walk, entry, address);
    uint32_t function = map_get(&walk->function_of_origin, (uintptr_t)origin.addr);
    if (function == NO_INDEX) {
        function = add_function(walk, &origin, address);
        map_put(&walk->reader->scratch, &walk->function_of_origin, (uintptr_t)origin.addr,
                function);
    }
    return function;
}

/* Returns where the first range starts, or 0 if the entry has no code. */
static uint64_t add_ranges(Walk *walk, Dwarf_Die *entry)
{
    Dwarf_Addr base, start, end, first = 0;
    ptrdiff_t next = 0;
    while (walk->ranges_left && (next = dwarf_ranges(entry, next, &base, &start, &end)) > 0) {
        walk->ranges_left--;
        if (start >= end || !is_linked_code(walk->reader->binary, start))
            continue;
        first = first ? first : start;
        vec_push(&walk->reader->scratch, &walk->ranges,
                 (ScopeRange){{start, end}, walk->unit->scopes.count});
    }
    walk->failed |= next < 0 || !walk->ranges_left;
    return first;
}

static uint64_t entry_address(Walk *walk, Dwarf_Die *entry, uint64_t first)
{
    Dwarf_Attribute attribute;
    Dwarf_Addr address;
    if (!dwarf_attr(entry, DW_AT_entry_pc, &attribute))
        return first;
    if (dwarf_formaddr(&attribute, &address) != 0)
        address = first + number_or(&attribute, 0);
    return is_linked_code(walk->reader->binary, address) ? address : first;
}

static SourcePosition call_position(Walk *walk, Dwarf_Die *entry)
{
    Dwarf_Attribute attribute;
    SourcePosition call;
    call.file = file_in(walk, dwarf_attr(entry, DW_AT_call_file, &attribute));
    call.line = number_or(dwarf_attr(entry, DW_AT_call_line, &attribute), 0);
    call.column = number_or(dwarf_attr(entry, DW_AT_call_column, &attribute), 0);
    call.discriminator = number_or(dwarf_attr(entry, ATTRIBUTE_GNU_DISCRIMINATOR, &attribute), 0);
    return call;
}

static uint32_t add_scope(Walk *walk, SourceScope scope)
{
    vec_push(&walk->reader->scratch, &walk->unit->scopes, scope);
    return walk->unit->scopes.count - 1;
}

/* gold gives functions that it has merged one address, and the first one's lines are taken. gcc
 * lists that function last, so that it wins anyway; LLVM lists it first. */
static bool is_merged_away(Walk *walk, uint64_t address)
{
    if (walk->producer != PRODUCER_LLVM)
        return false;
    bool is_taken = map_get(&walk->body_at, address) != NO_INDEX;
    map_put(&walk->reader->scratch, &walk->body_at, address, 0);
    return is_taken;
}

static uint32_t add_body(Walk *walk, Dwarf_Die *entry)
{
    bool has_code = dwarf_hasattr(entry, DW_AT_low_pc) || dwarf_hasattr(entry, DW_AT_ranges);
    uint32_t earlier_ranges = walk->ranges.count;
    uint64_t first = has_code ? add_ranges(walk, entry) : 0;
    if (!first || is_merged_away(walk, first)) {
        walk->ranges.count = earlier_ranges;
        return NO_INDEX;
    }
    return add_scope(walk, (SourceScope){.function = add_function(walk, entry, first),
                                         .caller = NO_INDEX,
                                         .call.file = NO_INDEX,
                                         .entry = entry_address(walk, entry, first)});
}

static uint32_t add_inlined_call(Walk *walk, Dwarf_Die *entry, uint32_t caller)
{
    uint64_t address = entry_address(walk, entry, add_ranges(walk, entry));
    address = address ? address : walk->unit->scopes.items[caller].entry;
    uint32_t function = inlined_function(walk, entry, address);
    return add_scope(walk, (SourceScope){function, caller, call_position(walk, entry), address});
}

/* Returns the scope of the entry's children. Calls in a function that the linker dropped have
 * addresses relative to 0, which can look real, so they count only inside a scope. */
static uint32_t visit(Walk *walk, Dwarf_Die *entry)
{
    uint32_t around = walk->enclosing.count ? vec_last(&walk->enclosing) : NO_INDEX;
    int tag = dwarf_tag(entry);
    if (tag == DW_TAG_subprogram)
        return add_body(walk, entry);
    if (tag == DW_TAG_inlined_subroutine && around != NO_INDEX)
        return add_inlined_call(walk, entry, around);
    return around;
}

/* Moves to the next entry in the file. Asking libdw for a parent's sibling would read all its
 * children again, so this steps over the marks that end lists of children by itself. */
static bool step(Walk *walk, Dwarf_Die *entry, uint32_t scope, const uint8_t *end)
{
    Dwarf_Die next;
    int result = dwarf_child(entry, &next);
    if (result == 0)
        vec_push(&walk->reader->scratch, &walk->enclosing, scope);
    else if (result > 0)
        result = dwarf_siblingof(entry, &next);
    walk->failed |= result < 0 || walk->enclosing.count > MAX_DEPTH;
    if (walk->failed || !next.addr)
        return false;
    uint8_t *position = next.addr;
    for (; position < end && *position == 0 && walk->enclosing.count; position++)
        walk->enclosing.count--;
    *entry = (Dwarf_Die){.addr = position, .cu = entry->cu};
    return position < end && walk->enclosing.count;
}

/* From the root to the end of its unit. */
static size_t unit_bytes(Dwarf_Die *root)
{
    Dwarf_Off offset = dwarf_dieoffset(root), next;
    if (dwarf_next_unit(dwarf_cu_getdwarf(root->cu), offset - dwarf_cuoffset(root), &next, NULL,
                        NULL, NULL, NULL, NULL, NULL, NULL) != 0)
        return 0;
    return next - offset;
}

/* `skips` leads past the stretches that have their scope. */
static uint32_t next_open_stretch(uint32_t *skips, uint32_t stretch)
{
    while (skips[stretch] != stretch) {
        skips[stretch] = skips[skips[stretch]];
        stretch = skips[stretch];
    }
    return stretch;
}

/* Where ranges overlap the later scope wins, as callees come after their callers. */
static ScopeMap flatten(const Walk *walk, Arena *arena)
{
    ScopeMap map = {0};
    VEC_EACH (each, &walk->ranges) {
        vec_push(arena, &map.bounds, each->range.start);
        vec_push(arena, &map.bounds, each->range.end);
    }
    addresses_sort_unique(&map.bounds);
    map.scopes = arena_indexes(arena, map.bounds.count);
    uint32_t *skips = arena_indexes(arena, map.bounds.count);
    for (uint32_t i = 0; i < map.bounds.count; i++)
        skips[i] = i;
    for (uint32_t i = walk->ranges.count; i-- > 0;) {
        ScopeRange each = walk->ranges.items[i];
        uint32_t stretch = vec_count_below(&map.bounds, each.range.start);
        while (map.bounds.items[stretch = next_open_stretch(skips, stretch)] < each.range.end) {
            map.scopes[stretch] = each.scope;
            skips[stretch] = stretch + 1;
        }
    }
    return map;
}

bool read_scopes(Unit *unit, Dwarf_Die *root, FileTable *files, ScopeMap *map)
{
    size_t size = unit_bytes(root);
    Walk walk = {.unit = unit,
                 .reader = unit->reader,
                 .dwarf_unit = root->cu,
                 .files = files,
                 .producer = producer_of(root),
                 .ranges_left = size * MAX_RANGES_PER_BYTE};
    const uint8_t *end = (const uint8_t *)root->addr + size;
    for (Dwarf_Die entry = *root; step(&walk, &entry, visit(&walk, &entry), end);)
        continue;
    if (!walk.failed)
        *map = flatten(&walk, &unit->reader->scratch);
    return !walk.failed;
}
