/* line_tables.c - a unit's line table, and the rows that it gives to copies. */
#include <string.h>

#include "install/debug_units.h"

enum { LAST_OPCODE = 255, MAX_REMOVED_ROWS = 16 };

typedef struct {
    uint64_t start, end;
    uint32_t first, count;
} Sequence;

static void sort_rows(UnitJob *job, const LineEntries *entries)
{
    VEC(Sequence) sequences = {0};
    for (uint32_t first = 0, i = 0; i < entries->count; i++) {
        if (!entries->items[i].ends_sequence)
            continue;
        Sequence sequence = {entries->items[first].address, entries->items[i].address, first,
                             i + 1 - first};
        if (is_linked_code(job->input->module, sequence.start))
            vec_push(job->unit.arena, &sequences, sequence);
        first = i + 1;
    }
    vec_sort_by_address(&sequences);
    job->rows.items = arena_reserve(job->unit.arena, entries->count, sizeof(LineEntry));
    uint64_t reached = 0;
    VEC_EACH (sequence, &sequences) {
        if (sequence->start < reached) /* the linker has folded two functions into one */
            continue;
        for (uint32_t i = sequence->first; i < sequence->first + sequence->count; i++) {
            if (entries->items[i].address >= reached) {
                job->rows.items[job->rows.count++] = entries->items[i];
                reached = entries->items[i].address;
            }
        }
    }
}

/* Writing relies on the standard opcodes of DWARF 2, and on a special one that changes no line. */
static bool is_writable(const LineProgram *program)
{
    return program->address_step == 1 && program->first_special > DW_LNS_fixed_advance_pc &&
           program->line_base <= 0 && program->line_base + program->line_range > 0 &&
           program->first_special + program->line_range <= LAST_OPCODE + 1;
}

bool read_line_table(UnitJob *job, LineEntries *entries)
{
    const Bytes *sections = job->input->sections;
    const Attribute *offset = entry_attribute(&job->unit.root, DW_AT_stmt_list);
    LineSections tables = {sections[DEBUG_LINE], sections[DEBUG_LINE_STR], sections[DEBUG_STR]};
    if (!offset)
        return false;
    Reader reader = {sections[DEBUG_LINE], offset->field.value, false};
    uint64_t length;
    job->table_offset_bytes = read_initial_length(&reader, &length);
    if (length > reader_remaining(&reader) || !unit_spend(&job->unit, length) ||
        !line_program_open(&job->program, &tables, offset->field.value, NULL, job->unit.arena) ||
        !is_writable(&job->program) || !line_program_run(&job->program, entries, job->unit.arena))
        return false;
    job->table_offset = offset->field;
    job->table_header = read_bytes(&reader, length - job->program.instructions.size);
    sort_rows(job, entries);
    return true;
}

size_t begin_line_table(UnitJob *job)
{
    Buffer *out = &job->changes->additions[DEBUG_LINE];
    size_t start = begin_dwarf_table(out, job->table_offset_bytes);
    write_bytes(out, job->table_header.data, job->table_header.size);
    return start;
}

static void write_operation(Buffer *out, uint8_t opcode, uint64_t operand)
{
    write_byte(out, opcode);
    write_uleb(out, operand);
}

static void write_extended(Buffer *out, uint8_t opcode, uint64_t operand, size_t width)
{
    write_bytes(out, (uint8_t[]){0, (uint8_t)(1 + width), opcode}, 3);
    write_unsigned(out, operand, width);
}

static void write_discriminator(Buffer *out, uint32_t discriminator)
{
    write_extended(out, DW_LNE_set_discriminator, 0, 0);
    size_t start = out->size;
    write_uleb(out, discriminator);
    out->data[start - 2] += (uint8_t)(out->size - start);
}

static void write_registers(const LineProgram *program, const LineEntry *state,
                            const LineEntry *row, Buffer *out)
{
    if (row->position.file != state->position.file)
        write_operation(out, DW_LNS_set_file, row->position.file);
    if (row->position.column != state->position.column)
        write_operation(out, DW_LNS_set_column, row->position.column);
    if (row->position.discriminator)
        write_discriminator(out, row->position.discriminator);
    if (row->is_statement != state->is_statement)
        write_byte(out, DW_LNS_negate_stmt);
    if (row->ends_prologue && program->first_special > DW_LNS_set_prologue_end)
        write_byte(out, DW_LNS_set_prologue_end);
    if (row->begins_epilogue && program->first_special > DW_LNS_set_epilogue_begin)
        write_byte(out, DW_LNS_set_epilogue_begin);
}

/* Advances the line and the address, and adds a row. */
static void write_step(const LineProgram *program, int64_t lines, uint64_t bytes, Buffer *out)
{
    if (lines < program->line_base || lines >= program->line_base + program->line_range) {
        write_byte(out, DW_LNS_advance_line);
        write_sleb(out, lines);
        lines = 0;
    }
    uint64_t opcode = program->first_special + (uint64_t)(lines - program->line_base);
    uint64_t reach = (LAST_OPCODE - opcode) / program->line_range;
    uint64_t stride = (uint64_t)(LAST_OPCODE - program->first_special) / program->line_range;
    if (bytes > reach && bytes - stride <= reach) {
        write_byte(out, DW_LNS_const_add_pc);
        bytes -= stride;
    } else if (bytes > reach) {
        write_operation(out, DW_LNS_advance_pc, bytes);
        bytes = 0;
    }
    write_byte(out, (uint8_t)(opcode + bytes * program->line_range));
}

void write_line_program(const UnitJob *job, const LineEntries *entries, Buffer *out)
{
    const LineProgram *program = &job->program;
    const LineEntry start = {.position = {.file = 1, .line = 1},
                             .is_statement = program->starts_statements};
    const LineEntry *state = &start;
    VEC_EACH (row, entries) {
        uint64_t bytes = row->address - state->address;
        if (state == &start || row->address < state->address) {
            write_extended(out, DW_LNE_set_address, row->address, ADDRESS_BYTES);
            bytes = 0;
        }
        if (row->ends_sequence) {
            if (bytes)
                write_operation(out, DW_LNS_advance_pc, bytes);
            write_extended(out, DW_LNE_end_sequence, 0, 0);
        } else {
            write_registers(program, state, row, out);
            write_step(program, (int64_t)row->position.line - state->position.line, bytes, out);
        }
        state = row->ends_sequence ? &start : row;
    }
}

/* A row of the copy that starts a statement. */
typedef struct {
    uint32_t scope, file, line;
    uint32_t source; /* in the unit's rows, which gives their order in the original */
    uint32_t row;
    bool is_guest; /* it was left out, and lies in another scope than its own */
} Mark;

typedef struct {
    UnitJob *job;
    LineEntries rows;
    IndexVec sources; /* for each row, as in a Mark */
    VEC(Mark) marks;
    AddressRange part;
    const uint32_t *owners;  /* NULL if scopes do not matter */
    uint32_t left_out_scope; /* NO_INDEX unless the span is left out */
    bool follows_early_mark;
} RowCopier;

static void add_row(RowCopier *copier, LineEntry row, uint32_t source)
{
    if (row.address >= copier->part.end)
        return;
    uint32_t host = copier->owners ? copier->owners[row.address - copier->part.start] : 0;
    uint32_t scope = copier->left_out_scope == NO_INDEX ? host : copier->left_out_scope;
    if (row.is_statement)
        vec_push(copier->job->scratch, &copier->marks,
                 (Mark){scope, row.position.file, row.position.line, source, copier->rows.count,
                        scope != host});
    vec_push(copier->job->scratch, &copier->rows, row);
    vec_push(copier->job->scratch, &copier->sources, source);
}

/* Gives a span that starts within a row the position of that row. */
static void resume_row(RowCopier *copier, uint64_t address, uint32_t next)
{
    const LineEntry *source = next ? &copier->job->rows.items[next - 1] : NULL;
    LineEntry row = {.address = address, .position.file = 1};
    if (source && !source->ends_sequence)
        row.position = source->position;
    const LineEntry *before = copier->rows.count ? &vec_last(&copier->rows) : NULL;
    if (!before || before->ends_sequence ||
        memcmp(&before->position, &row.position, sizeof row.position) != 0)
        add_row(copier, row, next - (next > 0));
}

/* Of the rows at one address, gdb shows the last that starts a statement. That has to be the
 * instruction's own, or a call would seem to be on the line after it. */
static void outrank_early_marks(RowCopier *copier, const Span *span, uint32_t first_own)
{
    uint32_t last = first_own;
    while (last < copier->rows.count && copier->rows.items[last].address == span->copy.start)
        last++;
    if (last > first_own)
        copier->rows.items[last - 1].is_statement = true;
}

/* Once a call is inlined, what loaded its arguments may be gone, and the start of its line too. */
static void restart_line(RowCopier *copier, const Spans *spans, const Span *call)
{
    const LineEntry *rows = copier->job->rows.items;
    uint32_t own = vec_count_below(&copier->job->rows, call->origin.start + 1);
    uint32_t end = vec_count_below(&copier->job->rows, call->origin.start), first = end;
    while (first > 0 && end - first < MAX_REMOVED_ROWS && !rows[first - 1].ends_sequence &&
           !spans_hold(spans, rows[first - 1].address))
        first--;
    for (uint32_t i = first; i < end; i++) {
        LineEntry row = rows[i];
        row.address = call->copy.start;
        if (row.is_statement && row.position.line == rows[own - 1].position.line &&
            row.position.file == rows[own - 1].position.file)
            add_row(copier, row, i);
    }
}

static void copy_rows(RowCopier *copier, const Span *span)
{
    const LineEntries *rows = &copier->job->rows;
    uint32_t next = vec_count_below(rows, span->origin.start), first_own = copier->rows.count;
    bool is_left_out = span->copy.start == span->copy.end;
    if (span->kind == RUN_ADDED) {
        resume_row(copier, span->copy.start, vec_count_below(rows, span->origin.end));
        return;
    }
    if (!is_left_out && (next == rows->count || rows->items[next].address > span->origin.start))
        resume_row(copier, span->copy.start, next);
    for (; next < rows->count && rows->items[next].address < span->origin.end; next++) {
        LineEntry row = rows->items[next];
        bool is_followed = next + 1 < rows->count && rows->items[next + 1].address == row.address;
        row.address = span_translate(span, row.address);
        if (row.ends_sequence && !is_followed && !is_left_out)
            resume_row(copier, row.address, next + 1);
        else if (!row.ends_sequence && (!is_left_out || row.is_statement || row.ends_prologue))
            add_row(copier, row, next);
    }
    if (!is_left_out && copier->follows_early_mark)
        outrank_early_marks(copier, span, first_own);
    copier->follows_early_mark =
        is_left_out &&
        (copier->follows_early_mark || (span->is_early && copier->rows.count > first_own));
}

static int compare_lines(const Mark *left, const Mark *right)
{
    int order = compare_numbers(left->scope, right->scope);
    order = order ? order : compare_numbers(left->file, right->file);
    return order ? order : compare_numbers(left->line, right->line);
}

static int compare_marks(const void *a, const void *b)
{
    const Mark *left = a, *right = b;
    int order = compare_lines(left, right);
    order = order ? order : compare_numbers(left->source, right->source);
    return order ? order : compare_numbers(left->row, right->row);
}

/* For a line, gdb breaks at its lowest statement in each scope. That has to be the copy of the one
 * that was lowest, such as the start of a loop and not its step, wherever the blocks have gone.
 * Each repeat is a scope by itself. */
static void keep_first_statements_first(RowCopier *copier, const AddressVec *repeats)
{
    vec_sort(&copier->marks, compare_marks);
    const Mark *first = copier->marks.items;
    VEC_EACH (mark, &copier->marks) {
        LineEntry *rows = copier->rows.items;
        if (compare_lines(first, mark) != 0)
            first = mark;
        uint64_t address = rows[mark->row].address, wanted = rows[first->row].address;
        bool is_apart = first->is_guest || mark->is_guest || addresses_contain(repeats, address);
        if (mark->source != first->source && (address < wanted || (address > wanted && is_apart)))
            rows[mark->row].is_statement = false;
    }
}

/* gdb moves every breakpoint that lies before the end of the prologue there. So it ends at the
 * first row that did not lie before its end in the original. */
static void keep_body_out_of_prologue(RowCopier *copier)
{
    LineEntry *rows = copier->rows.items;
    const uint32_t *sources = copier->sources.items;
    uint32_t end = 0, body = 0;
    while (end < copier->rows.count && !rows[end].ends_prologue)
        end++;
    if (end == copier->rows.count)
        return;
    while (rows[body].ends_sequence || sources[body] < sources[end])
        body++;
    rows[end].ends_prologue = false;
    rows[body].ends_prologue = true;
}

static void copy_part(RowCopier *copier, const Spans *spans, PartKind part,
                      const ScopeOwners *owners)
{
    uint32_t count = copier->rows.count;
    copier->owners = owners ? owners->parts[part] : NULL;
    VEC_EACH (span, &spans->parts[part]) {
        copier->left_out_scope =
            owners && span->copy.start == span->copy.end
                ? owners->left_out[vec_count_below(&spans->left_out, span->origin.start)]
                : NO_INDEX;
        if (span->kind == RUN_INLINED)
            restart_line(copier, spans, span);
        copy_rows(copier, span);
    }
    if (copier->rows.count == count)
        return;
    vec_push(copier->job->scratch, &copier->rows,
             (LineEntry){.address = copier->part.end, .ends_sequence = true});
    vec_push(copier->job->scratch, &copier->sources, NO_INDEX);
}

static RowCopier copy_parts(UnitJob *job, const Moved *moved, const Spans *spans,
                            const ScopeOwners *owners)
{
    RowCopier copier = {.job = job};
    for (PartKind part = PART_HOT; part < CODE_PART_COUNT; part++) {
        copier.part = moved->parts[part];
        copy_part(&copier, spans, part, owners);
    }
    return copier;
}

AddressVec find_repeats(UnitJob *job, const Moved *moved, const Spans *spans)
{
    AddressVec repeats = {0};
    if (!spans->has_repeats)
        return repeats;
    RowCopier copier = copy_parts(job, moved, spans, NULL);
    vec_sort(&copier.marks, compare_marks);
    VEC_EACH (mark, &copier.marks)
        if (mark > copier.marks.items && mark[-1].source == mark->source)
            vec_push(job->scratch, &repeats, copier.rows.items[mark->row].address);
    addresses_sort_unique(&repeats);
    return repeats;
}

void write_copied_lines(UnitJob *job, const Moved *moved, const Spans *spans,
                        const ScopeOwners *owners, const AddressVec *repeats)
{
    RowCopier copier = copy_parts(job, moved, spans, owners);
    keep_first_statements_first(&copier, repeats);
    keep_body_out_of_prologue(&copier);
    write_line_program(job, &copier.rows, &job->changes->additions[DEBUG_LINE]);
}
