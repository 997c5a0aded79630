/* patched_code.c - a debugger writes its breakpoint where a row of the line table, inlined code or
 * a label starts. Inside a patch that would ruin the jump, so nothing may start there. Nor may a
 * statement start at the patch itself, or its line would be hit there and again in the copy. */
#include <limits.h>
#include <string.h>

#include "install/debug_units.h"
#include "x86/encode.h"

enum { LEB_BITS = 7 };

void list_patched_code(DebugInput *input, const MovedVec *moved, Arena *arena)
{
    const Encoding mark = INDIRECT_TARGET_MARK;
    VEC_EACH (patch, &input->overlay->patches) {
        uint64_t start = patch->address - mark.length;
        Bytes before = module_bytes_at(input->module, start);
        if (before.size < mark.length || memcmp(before.data, mark.bytes, mark.length) != 0 ||
            (input->patches.count && vec_last(&input->patches).end > start))
            start = patch->address;
        uint32_t index = vec_count_below(moved, start);
        bool is_entry = index < moved->count && moved->items[index].entry == start;
        vec_push(arena, &input->patches,
                 (PatchedCode){start, patch->address, patch->address + patch->size, is_entry});
    }
}

bool is_near_patch(const DebugInput *input, AddressRange range)
{
    uint32_t begun = vec_count_below(&input->patches, range.end);
    return begun && input->patches.items[begun - 1].end > range.start;
}

static const PatchedCode *patch_at(const DebugInput *input, uint64_t address)
{
    uint32_t begun = vec_count_below(&input->patches, address + 1);
    const PatchedCode *patch = begun ? &input->patches.items[begun - 1] : NULL;
    return patch && address < patch->end ? patch : NULL;
}

/* A breakpoint on the function goes to the end of its prologue. Behind the jump it is never hit,
 * and the one in the copy is the only stop. */
static bool can_end_prologue(const UnitJob *job, const PatchedCode *patch)
{
    return patch->is_entry && !patch_at(job->input, patch->end) &&
           !module_function_at(job->input->module, patch->end);
}

/* What stays of a row in a patch is the position of the bytes that it was the last row for. */
static void keep_position(UnitJob *job, LineEntries *kept, const LineEntry *row,
                          const PatchedCode *patch)
{
    const LineEntry *next = row + 1;
    LineEntry bare = {.address = row->address, .position = row->position};
    if (row->address <= patch->jump && row->address < next->address) {
        vec_push(job->unit.arena, kept, bare);
        /* Without a second row, gdb's `step` would run on to code behind the jump. */
        if (patch->is_entry && row->address == patch->start)
            vec_push(job->unit.arena, kept, bare);
    }
    bare.address = patch->end;
    bare.ends_prologue = can_end_prologue(job, patch);
    if (next->address > patch->end
            ? bare.ends_prologue || row->address > patch->jump
            : next->address == patch->end && !next->ends_sequence && bare.ends_prologue)
        vec_push(job->unit.arena, kept, bare);
}

/* Other units may name the old table for its files, so its header stays in any case. */
static void replace_program(UnitJob *job, const LineEntries *entries)
{
    UnitChanges *changes = job->changes;
    Bytes old = job->program.instructions;
    Buffer program = {0};
    write_line_program(job, entries, &program);
    if (program.size > old.size) {
        Edit edit = {job->table_offset, DEBUG_LINE, false};
        edit.field.value = changes->additions[DEBUG_LINE].size;
        vec_push(job->kept, &changes->edits, edit);
        size_t table = begin_line_table(job);
        write_bytes(&changes->additions[DEBUG_LINE], program.data, program.size);
        end_dwarf_table(&changes->additions[DEBUG_LINE], table, job->table_offset_bytes);
        program.size = 0;
    }
    size_t spare = old.size - program.size;
    changes->program_offset = (uint64_t)(old.data - job->input->sections[DEBUG_LINE].data);
    memset(buffer_extend(&changes->program, spare), DW_LNS_set_basic_block, spare);
    write_bytes(&changes->program, program.data, program.size);
    buffer_free(&program);
}

static bool is_split(const DwarfUnit *unit)
{
    return entry_attribute(&unit->root, DW_AT_dwo_name) ||
           entry_attribute(&unit->root, DW_AT_GNU_dwo_name);
}

void clear_lines_from_patches(UnitJob *job, const LineEntries *entries)
{
    LineEntries kept = {0};
    bool is_live = false, has_changed = false;
    for (uint32_t i = 0; i < entries->count; i++) {
        const LineEntry *row = &entries->items[i];
        if (i == 0 || row[-1].ends_sequence)
            is_live = is_linked_code(job->input->module, row->address);
        const PatchedCode *patch = is_live && !row->ends_sequence && i + 1 < entries->count
                                       ? patch_at(job->input, row->address)
                                       : NULL;
        if (patch)
            keep_position(job, &kept, row, patch);
        else
            vec_push(job->unit.arena, &kept, *row);
        if (patch && row->address > patch->jump && is_split(&job->unit))
            vec_push(job->kept, &job->changes->split_starts, row->address);
        has_changed |= patch != NULL;
    }
    if (has_changed)
        replace_program(job, &kept);
}

static bool can_hold(Field field, uint64_t value)
{
    unsigned bits = field.width * (field.is_leb ? LEB_BITS : CHAR_BIT);
    return bits >= sizeof value * CHAR_BIT || value >> bits == 0;
}

static void add_to_field(UnitJob *job, Field field, uint64_t amount)
{
    field.value += amount;
    if (unit_spend(&job->unit, sizeof(Edit)))
        vec_push(job->kept, &job->changes->edits, (Edit){field, DEBUG_KIND_COUNT, false});
}

/* How far the address is from the end of a jump that it lies inside; else 0. */
static uint64_t distance_out_of_jump(const DebugInput *input, uint64_t address)
{
    const PatchedCode *patch = patch_at(input, address);
    return patch && address > patch->jump ? patch->end - address : 0;
}

static void clear_range(UnitJob *job, const ListItem *item)
{
    uint64_t distance = distance_out_of_jump(job->input, item->range.start);
    uint64_t size = item->range.end - item->range.start;
    if (!distance)
        return;
    /* Ranges may share their start, so one that becomes empty moves too. */
    if (!can_hold(item->start, item->start.value + distance) ||
        (!item->end_is_length && size < distance &&
         !can_hold(item->end, item->end.value + distance - size))) {
        add_to_field(job, item->end, -size);
        return;
    }
    add_to_field(job, item->start, distance);
    add_to_field(job, item->end, (item->end_is_length ? 0 : distance) - MIN(size, distance));
}

void clear_scope_from_patches(UnitJob *job, const Entry *entry)
{
    read_code_ranges(&job->unit, entry, &job->list);
    VEC_EACH (item, &job->list)
        clear_range(job, item);
    const Attribute *start =
        entry_attribute(entry, entry->tag == DW_TAG_label ? DW_AT_low_pc : DW_AT_entry_pc);
    if (!start || !is_address_form(start->form))
        return;
    Field address = attribute_address(&job->unit, start);
    uint64_t distance = distance_out_of_jump(job->input, address.value);
    if (distance)
        add_to_field(job, address, distance);
}

/* The entries of a split unit are in another file, but their addresses are in this one's table.
 * That also holds offsets of thread-local variables, so only the address of a row is taken for
 * code. The table's headers are as wide as whole addresses. */
void clear_split_scopes_from_patches(const DebugInput *input, UnitChanges *changes, uint32_t count,
                                     Arena *arena)
{
    AddressVec starts = {0};
    for (uint32_t i = 0; i < count; i++)
        VEC_EACH (start, &changes[i].split_starts)
            vec_push(arena, &starts, *start);
    addresses_sort_unique(&starts);
    Reader table = reader_over(input->sections[DEBUG_ADDR]);
    while (starts.count && reader_remaining(&table) >= ADDRESS_BYTES) {
        Field address = read_fixed_field(&table, DEBUG_ADDR, ADDRESS_BYTES);
        if (!addresses_contain(&starts, address.value))
            continue;
        address.value += distance_out_of_jump(input, address.value);
        vec_push(arena, &changes->edits, (Edit){address, DEBUG_KIND_COUNT, false});
    }
}
