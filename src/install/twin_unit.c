/* twin_unit.c - repeats the entries of moved functions with the addresses of their copies. */
#include <string.h>

#include "code/stack.h"
#include "install/debug_units.h"

/* The work on lists of locations grows with a function's variables times its blocks. */
enum { MAX_SPAN_VISITS = 1 << 22 };

typedef struct {
    uint32_t parent;
    IndexVec repeats; /* those within it, by their numbers */
    bool is_seen;     /* debuggers drop a block that declares nothing */
} Scope;

typedef struct {
    UnitJob *job;
    EntryWriter writer;
    Entry entry;
    RangeVec ranges;
    Buffer expression;

    const Moved *moved; /* this and the rest are of one function */
    Spans spans;
    VEC(Scope) scopes;
    ScopeOwners owners;
    AddressVec repeats;
    uint32_t *repeat_owners;
    uint64_t unsure; /* as expression_registers has them */
} Twinning;

/* It holds for the original code alone, or it is written anew. */
static bool is_left_out(uint32_t name)
{
    switch (name) {
    case DW_AT_sibling:
    case DW_AT_low_pc:
    case DW_AT_high_pc:
    case DW_AT_ranges:
    case DW_AT_entry_pc:
    case DW_AT_start_scope:
    case DW_AT_GNU_locviews:
    case DW_AT_GNU_entry_view:
    case DW_AT_call_all_calls:
    case DW_AT_call_all_source_calls:
    case DW_AT_call_all_tail_calls:
    case DW_AT_GNU_all_call_sites:
    case DW_AT_GNU_all_source_call_sites:
    case DW_AT_GNU_all_tail_call_sites:
        return true;
    default:
        return false;
    }
}

static void add_copies(Twinning *twin, AddressRange origin, bool of_values)
{
    DwarfUnit *unit = &twin->job->unit;
    uint64_t visits = twin->spans.visits;
    if (!unit->reader.failed)
        copies_of_range(&twin->spans, origin, of_values, &twin->ranges, unit->arena);
    unit_spend(unit, twin->spans.visits - visits);
}

/* Leaves it in `expression`. False if it cannot be repeated, or might give a wrong value. */
static bool take_expression(Twinning *twin, const Attribute *attribute, Bytes expression)
{
    DwarfUnit *unit = &twin->job->unit;
    return detach_expression(unit, expression, &twin->expression) &&
           (!twin->unsure || attribute->name == DW_AT_frame_base ||
            !(expression_registers(unit, &twin->expression) & twin->unsure));
}

static void add_locations(Twinning *twin, const Attribute *attribute)
{
    UnitJob *job = twin->job;
    bool has_begun = false;
    read_locations(&job->unit, attribute, &job->list);
    VEC_EACH (item, &job->list) {
        if (twin->spans.visits > MAX_SPAN_VISITS ||
            !take_expression(twin, attribute, item->expression))
            continue;
        twin->ranges.count = 0;
        add_copies(twin, item->range, true);
        join_ranges(&twin->ranges);
        if (!unit_spend(&job->unit, twin->ranges.count * twin->expression.size))
            break;
        if (twin->ranges.count && !has_begun)
            begin_dwarf_list(&twin->writer, attribute->name);
        has_begun |= twin->ranges.count > 0;
        VEC_EACH (range, &twin->ranges)
            write_list_item(&twin->writer, *range, &twin->expression);
    }
    if (has_begun)
        end_dwarf_list(&twin->writer, true);
}

static void repeat_value(Twinning *twin, const Attribute *attribute)
{
    const DwarfUnit *unit = &twin->job->unit;
    uint32_t form = attribute->form;
    bool is_in_unit = form >= DW_FORM_ref1 && form <= DW_FORM_ref_udata;
    Buffer *out =
        add_attribute(&twin->writer, attribute->name, is_in_unit ? DW_FORM_ref_addr : form);
    if (is_in_unit || form == DW_FORM_ref_addr)
        write_unsigned(out, attribute->field.value + (is_in_unit ? unit->offset : 0),
                       unit->offset_bytes);
    else if (form == DW_FORM_implicit_const)
        write_sleb(out, (int64_t)attribute->field.value);
    else
        write_bytes(out, attribute->raw.data, attribute->raw.size);
}

static void repeat_expression(Twinning *twin, const Attribute *attribute)
{
    if (!take_expression(twin, attribute, attribute->block))
        return;
    Buffer *out = add_attribute(&twin->writer, attribute->name, DW_FORM_exprloc);
    write_uleb(out, twin->expression.size);
    write_bytes(out, twin->expression.data, twin->expression.size);
}

static void repeat_attributes(Twinning *twin)
{
    VEC_EACH (attribute, &twin->entry.attributes) {
        if (is_left_out(attribute->name) || is_address_form(attribute->form))
            continue;
        if (is_location_list(&twin->job->unit, attribute))
            add_locations(twin, attribute);
        else if (attribute->block.size && attribute->name != DW_AT_const_value)
            repeat_expression(twin, attribute);
        else
            repeat_value(twin, attribute);
    }
}

static void repeat_address(Twinning *twin, uint32_t name)
{
    const Attribute *attribute = entry_attribute(&twin->entry, name);
    if (!attribute || !is_address_form(attribute->form))
        return;
    uint64_t origin = attribute_address(&twin->job->unit, attribute).value;
    uint64_t copy = copy_of_address(&twin->spans, origin);
    if (copy)
        write_unsigned(add_attribute(&twin->writer, name, DW_FORM_addr), copy, ADDRESS_BYTES);
}

/* gdb takes the start of the first range for the place where inlined code is entered. */
static void put_first(Twinning *twin, uint64_t entry)
{
    RangeVec *ranges = &twin->ranges;
    uint32_t index = vec_count_below(ranges, entry + 1) - 1;
    AddressRange around = ranges->items[index];
    if (around.start < entry) {
        ranges->items[index].end = entry;
        index = ranges->count;
        vec_push(twin->job->unit.arena, ranges, around);
    }
    memmove(ranges->items + 1, ranges->items, index * sizeof *ranges->items);
    ranges->items[0] = (AddressRange){entry, around.end};
}

/* Leaves the copies of the entry's code in `ranges`. False if it had code and none is copied. */
static bool translate_scope(Twinning *twin)
{
    UnitJob *job = twin->job;
    twin->ranges.count = 0;
    read_code_ranges(&job->unit, &twin->entry, &job->list);
    VEC_EACH (item, &job->list)
        add_copies(twin, item->range, false);
    if (twin->ranges.count == 0)
        return !entry_attribute(&twin->entry, DW_AT_ranges) &&
               !entry_attribute(&twin->entry, DW_AT_high_pc);
    uint64_t entry = twin->ranges.items[0].start;
    uint64_t first = copy_of_address(&twin->spans, job->list.items[0].range.start);
    VEC_EACH (range, &twin->ranges)
        entry = range_contains(*range, first) ? first : entry;
    join_ranges(&twin->ranges);
    if (twin->entry.tag == DW_TAG_inlined_subroutine)
        put_first(twin, entry);
    return true;
}

static void claim_repeats(Twinning *twin, uint32_t scope, AddressRange range)
{
    uint32_t end = vec_count_below(&twin->repeats, range.end);
    for (uint32_t i = vec_count_below(&twin->repeats, range.start); i < end; i++) {
        vec_push(twin->job->scratch, &twin->scopes.items[scope].repeats, i);
        twin->repeat_owners[i] = scope;
    }
}

/* gdb breaks at one copy of a line in each scope, so every further copy gets a scope. A label is
 * the one declaration that keeps a scope and is not listed among its variables. */
static void write_repeats(Twinning *twin, uint32_t scope)
{
    EntryWriter *writer = &twin->writer;
    VEC_EACH (number, &twin->scopes.items[scope].repeats) {
        if (twin->repeat_owners[*number] != scope)
            continue;
        AddressRange start = {twin->repeats.items[*number], twin->repeats.items[*number] + 1};
        begin_entry(writer, DW_TAG_lexical_block, true);
        add_code_ranges(writer, &(RangeVec){&start, 1, 1});
        end_entry(writer);
        begin_entry(writer, DW_TAG_label, false);
        write_string(add_attribute(writer, DW_AT_name, DW_FORM_string), "hone_copy");
        write_unsigned(add_attribute(writer, DW_AT_low_pc, DW_FORM_addr), start.start,
                       ADDRESS_BYTES);
        end_entry(writer);
        end_children(writer);
    }
}

/* Gives the code that was just translated to a new scope, and returns its number. */
static uint32_t open_scope(Twinning *twin, uint32_t parent)
{
    uint32_t scope = twin->scopes.count;
    bool is_seen = twin->entry.tag == DW_TAG_inlined_subroutine ||
                   entry_attribute(&twin->entry, DW_AT_abstract_origin);
    vec_push(twin->job->unit.arena, &twin->scopes, (Scope){parent, {0}, is_seen});
    VEC_EACH (range, &twin->ranges) {
        claim_repeats(twin, scope, *range);
        unit_spend(&twin->job->unit, (range->end - range->start) / sizeof(uint64_t));
        for (PartKind kind = PART_HOT; kind < CODE_PART_COUNT; kind++) {
            AddressRange part = twin->moved->parts[kind];
            for (uint64_t at = MAX(range->start, part.start); at < MIN(range->end, part.end); at++)
                twin->owners.parts[kind][at - part.start] = scope;
        }
    }
    const AddressVec *left_out = &twin->spans.left_out;
    VEC_EACH (item, &twin->job->list) {
        uint32_t first = vec_count_below(left_out, item->range.start);
        uint32_t end = vec_count_below(left_out, item->range.end);
        if (!unit_spend(&twin->job->unit, end - first))
            break;
        for (uint32_t i = first; i < end; i++)
            twin->owners.left_out[i] = scope;
    }
    return scope;
}

static bool is_scope(uint32_t tag)
{
    return tag == DW_TAG_inlined_subroutine || tag == DW_TAG_lexical_block ||
           tag == DW_TAG_try_block || tag == DW_TAG_catch_block;
}

/* Types stay in the unit. Nested functions have a turn of their own. */
static bool is_declaration(uint32_t tag)
{
    switch (tag) {
    case DW_TAG_formal_parameter:
    case DW_TAG_unspecified_parameters:
    case DW_TAG_GNU_formal_parameter_pack:
    case DW_TAG_variable:
    case DW_TAG_constant:
    case DW_TAG_label:
    case DW_TAG_template_type_parameter:
    case DW_TAG_template_value_parameter:
    case DW_TAG_imported_declaration:
    case DW_TAG_imported_module:
        return true;
    default:
        return false;
    }
}

static void repeat_children(Twinning *twin, uint32_t scope, uint32_t depth);

/* Follows the entry that was just read and repeated. `own` is the scope that it opens, if any. */
static void write_children(Twinning *twin, bool had_children, uint32_t own, uint32_t outer,
                           uint32_t depth)
{
    if (had_children)
        repeat_children(twin, own == NO_INDEX ? outer : own, depth);
    if (own != NO_INDEX)
        write_repeats(twin, own);
    end_children(&twin->writer);
}

static void repeat_child(Twinning *twin, uint32_t outer, uint32_t depth)
{
    const Entry *entry = &twin->entry;
    twin->scopes.items[outer].is_seen |= entry->tag != DW_TAG_lexical_block;
    uint32_t own = is_scope(entry->tag) && twin->ranges.count ? open_scope(twin, outer) : NO_INDEX;
    bool has_children =
        entry->has_children || (own != NO_INDEX && twin->scopes.items[own].repeats.count);
    begin_entry(&twin->writer, entry->tag, has_children);
    if (own != NO_INDEX) {
        add_code_ranges(&twin->writer, &twin->ranges);
        repeat_address(twin, DW_AT_entry_pc);
    } else if (entry->tag == DW_TAG_label) {
        repeat_address(twin, DW_AT_low_pc);
    }
    repeat_attributes(twin);
    end_entry(&twin->writer);
    if (has_children)
        write_children(twin, entry->has_children, own, outer, depth + 1);
}

static void repeat_children(Twinning *twin, uint32_t scope, uint32_t depth)
{
    DwarfUnit *unit = &twin->job->unit;
    Entry *entry = &twin->entry;
    for (unit_read_entry(unit, entry); entry->tag; unit_read_entry(unit, entry)) {
        if (depth < MAX_NESTING &&
            (is_scope(entry->tag) ? translate_scope(twin) : is_declaration(entry->tag)))
            repeat_child(twin, scope, depth);
        else
            unit_skip_children(unit, entry);
    }
}

static void read_entry_at(Twinning *twin, uint64_t offset)
{
    twin->job->unit.reader.position = offset;
    unit_read_entry(&twin->job->unit, &twin->entry);
}

static void push_parts(const Moved *moved, RangeVec *ranges, Arena *arena)
{
    for (PartKind part = PART_HOT; part < CODE_PART_COUNT; part++)
        if (moved->parts[part].end)
            vec_push(arena, ranges, moved->parts[part]);
}

/* The unit may name no language, and gdb then does not demangle. */
static void add_symbol_name(Twinning *twin)
{
    char plain[MAX_DEMANGLED_BYTES];
    const char *name = twin->moved->name;
    if (!name || !name[0])
        name = arena_printf(twin->job->scratch, UNNAMED_FUNCTION_FORMAT,
                            (unsigned long long)twin->moved->entry);
    write_string(add_attribute(&twin->writer, DW_AT_name, DW_FORM_string),
                 demangle(name, false, plain) ? plain : name);
}

/* Code that may change all that a call may, may change the vector registers too. */
static uint64_t by_dwarf_numbers(RegisterSet registers)
{
    uint64_t bits = (registers & CALLER_SAVED) == CALLER_SAVED ? UINT64_MAX << REGISTER_COUNT : 0;
    for (Register reg = 0; reg < REGISTER_COUNT; reg++)
        bits |= registers & REGISTER_BIT(reg) ? UINT64_C(1) << DWARF_NUMBERS[reg] : 0;
    return bits;
}

static void begin_function(Twinning *twin, const Moved *moved)
{
    UnitJob *job = twin->job;
    arena_reset(job->scratch);
    twin->moved = moved;
    twin->spans =
        find_spans(job->input->module, job->input->overlay, moved, job->decoder, job->scratch);
    twin->scopes.count = twin->ranges.count = 0;
    vec_push(job->unit.arena, &twin->scopes, (Scope){0, {0}, true});
    twin->unsure = by_dwarf_numbers(twin->spans.unsure);
    twin->repeats = find_repeats(job, moved, &twin->spans);
    twin->repeat_owners = arena_array(job->scratch, uint32_t, twin->repeats.count);
    claim_repeats(twin, 0, (AddressRange){0, UINT64_MAX});
    for (PartKind part = PART_HOT; part < CODE_PART_COUNT; part++)
        twin->owners.parts[part] =
            arena_array(job->scratch, uint32_t, moved->parts[part].end - moved->parts[part].start);
    twin->owners.left_out = arena_array(job->scratch, uint32_t, twin->spans.left_out.count);
    push_parts(moved, &twin->ranges, job->unit.arena);
    VEC_EACH (range, &twin->ranges)
        unit_spend(&job->unit, range->end - range->start);
}

static void merge_unseen_scopes(const Twinning *twin, uint32_t *owners, uint64_t count)
{
    for (uint64_t i = 0; i < count; i++)
        while (!twin->scopes.items[owners[i]].is_seen)
            owners[i] = twin->scopes.items[owners[i]].parent;
}

static void write_lines(Twinning *twin)
{
    const AddressRange *parts = twin->moved->parts;
    for (PartKind part = PART_HOT; part < CODE_PART_COUNT; part++)
        merge_unseen_scopes(twin, twin->owners.parts[part], parts[part].end - parts[part].start);
    merge_unseen_scopes(twin, twin->owners.left_out, twin->spans.left_out.count);
    write_copied_lines(twin->job, twin->moved, &twin->spans, &twin->owners, &twin->repeats);
}

static void write_function(Twinning *twin, const Member *member)
{
    begin_function(twin, &twin->job->input->moved.items[member->moved]);
    if (member->offset)
        read_entry_at(twin, member->offset);
    bool had_children = member->offset && twin->entry.has_children;
    bool has_children = had_children || twin->repeats.count;
    begin_entry(&twin->writer, DW_TAG_subprogram, has_children);
    add_code_ranges(&twin->writer, &twin->ranges);
    (member->offset ? repeat_attributes : add_symbol_name)(twin);
    end_entry(&twin->writer);
    if (has_children)
        write_children(twin, had_children, 0, 0, 0);
    if (member->offset)
        unit_spend(&twin->job->unit, twin->job->unit.reader.position - member->offset);
    write_lines(twin);
    twin->spans = (Spans){0};
    twin->unsure = 0;
}

static void repeat_entry(Twinning *twin, uint64_t offset, bool has_children)
{
    read_entry_at(twin, offset);
    begin_entry(&twin->writer, twin->entry.tag, has_children);
    repeat_attributes(twin);
    end_entry(&twin->writer);
}

/* Closes and opens namespaces to get from the inside of one to the inside of the other. */
static void change_namespace(Twinning *twin, const Namespace *all, uint32_t from, uint32_t to)
{
    if (from == to)
        return;
    if (to == NO_INDEX || (from != NO_INDEX && all[from].depth >= all[to].depth)) {
        end_children(&twin->writer);
        change_namespace(twin, all, all[from].parent, to);
    } else {
        change_namespace(twin, all, from, all[to].parent);
        repeat_entry(twin, all[to].offset, true);
    }
}

static bool is_shared_with_twin(uint32_t name)
{
    return name == DW_AT_name || name == DW_AT_comp_dir || name == DW_AT_producer ||
           name == DW_AT_language || name == DW_AT_identifier_case || name == DW_AT_use_UTF8 ||
           name == DW_AT_str_offsets_base;
}

static void write_root(Twinning *twin, const RangeVec *code, uint64_t table_offset)
{
    EntryWriter *writer = &twin->writer;
    begin_entry(writer, DW_TAG_compile_unit, true);
    VEC_EACH (attribute, &twin->job->unit.root.attributes)
        if (is_shared_with_twin(attribute->name))
            repeat_value(twin, attribute);
    add_offset(writer, DW_AT_stmt_list, DEBUG_LINE, table_offset);
    if (code->count > 1)
        write_unsigned(add_attribute(writer, DW_AT_low_pc, DW_FORM_addr), writer->base_address,
                       ADDRESS_BYTES);
    add_code_ranges(writer, code);
    end_entry(writer);
}

void write_twin(UnitJob *job, const Members *members)
{
    Twinning twin = {.job = job};
    RangeVec code = {0};
    VEC_EACH (member, &members->members)
        if (member->moved != NO_INDEX)
            push_parts(&job->input->moved.items[member->moved], &code, job->unit.arena);
    join_ranges(&code);

    Buffer *lines = &job->changes->additions[DEBUG_LINE];
    begin_twin(&twin.writer, job, &code);
    write_root(&twin, &code, lines->size);
    size_t table = begin_line_table(job);
    uint32_t namespace = NO_INDEX;
    VEC_EACH (member, &members->members) {
        if (job->unit.reader.failed)
            break;
        change_namespace(&twin, members->namespaces.items, namespace, member->namespace);
        namespace = member->namespace;
        if (member->moved == NO_INDEX)
            repeat_entry(&twin, member->offset, false);
        else
            write_function(&twin, member);
    }
    change_namespace(&twin, members->namespaces.items, namespace, NO_INDEX);
    end_children(&twin.writer);
    end_dwarf_table(lines, table, job->table_offset_bytes);
    end_twin(&twin.writer);
    buffer_free(&twin.expression);
}
