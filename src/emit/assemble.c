/* assemble.c - writes a function's blocks and tables, and notes what the linker must fill in. */
#include "code/bindings.h"
#include "elf/expressions.h"
#include "emit/branches.h"
#include "emit/frames.h"
#include "runtime/abi.h"
#include "x86/encode.h"

/* How far outside the image an address may lie, as a bias for an array, and stay in reach. */
enum { ADDRESS_SLACK = 1 << 26 };

typedef struct {
    Assembler *out;
    const Function *function;
    BranchPlan plan;
    uint32_t *table_offsets;
    const bool *enters_head;
    Arena *arena;
    Copy *copy;
    PartKind part;
    Reason reason;

    FrameState frame;   /* of the bytes being written */
    FrameRow row;       /* as far as the unwind instructions have described it */
    uint32_t row_start; /* where they have advanced to */
    uint32_t site_start;
    uint32_t instruction_start;
} Writer;

static uint32_t position(const Writer *writer)
{
    return (uint32_t)writer->out->bytes.size;
}

static void close_site(Writer *writer)
{
    const Function *function = writer->function;
    uint32_t site = writer->frame.site;
    if (site != NO_INDEX && function->has_exception_table) {
        BlockId pad = function->site_pads.items[site];
        CopySite closed = {writer->site_start, position(writer), function->sites.items[site].action,
                           pad != NO_INDEX,
                           pad != NO_INDEX ? writer->plan.blocks[pad].place : (Place){0}};
        write_bytes(&writer->out->sites, &closed, sizeof closed);
    }
    writer->site_start = position(writer);
}

static void change_row(Writer *writer, FrameState frame)
{
    FrameRow row = writer->function->rows.items[frame.row];
    if (frame.stack_shift && (row.expression_reads_rsp || row.disturbance.pushed)) {
        row.disturbance.stack_shift = frame.stack_shift;
        if (row_inputs(writer->function->program->module, &row).branches)
            writer->reason = REASON_UNWIND_TABLE;
    }
    if (!row.cfa_expression && row.cfa_register == DWARF_RSP)
        row.cfa_offset += (int32_t)frame.stack_shift;
    if (frame_write_change(&writer->out->unwind, writer->function->program->module,
                           position(writer) - writer->row_start, &writer->row, &row)) {
        writer->row = row;
        writer->row_start = position(writer);
    }
}

static inline void set_frame(Writer *writer, FrameState frame)
{
    if (frame.site != writer->frame.site)
        close_site(writer);
    if ((frame.row != writer->frame.row || frame.stack_shift != writer->frame.stack_shift) &&
        writer->function->has_unwind)
        change_row(writer, frame);
    writer->frame = frame;
}

static void add_fixup(Writer *writer, uint32_t offset, FixupKind kind, PartKind part,
                      uint64_t value)
{
    Fixup fixup = {offset, (uint8_t)kind, (uint8_t)part,
                   (uint8_t)(offset - writer->instruction_start),
                   (uint8_t)(position(writer) - writer->instruction_start)};
    memcpy(writer->out->bytes.data + offset, &value,
           kind == FIXUP_PART_64 ? WORD_BYTES : FIELD_BYTES);
    write_bytes(&writer->out->fixups, &fixup, sizeof fixup);
}

static void check_reach(Writer *writer, uint64_t address)
{
    AddressRange image = writer->function->program->module->image;
    if (address - image.start + ADDRESS_SLACK >
        image.end - image.start + 2 * (uint64_t)ADDRESS_SLACK)
        writer->reason = REASON_UNSUPPORTED_INSTRUCTION;
}

/* The field is the last four bytes that were written. */
static void branch_to_module(Writer *writer, uint64_t address)
{
    check_reach(writer, address);
    add_fixup(writer, position(writer) - FIELD_BYTES, FIXUP_FUNCTION, 0,
              address - writer->function->program->module->image.start);
}

/* The field is the last four bytes that were written. */
static void note_detour(Writer *writer, BlockId id)
{
    if (function_block(writer->function, id)->is_detour)
        vec_push(writer->function->arena, &writer->copy->detours,
                 (Detour){{position(writer) - FIELD_BYTES, (uint8_t)writer->part},
                          writer->plan.blocks[id].place});
}

static void note_reference(Writer *writer, const Instruction *instruction)
{
    const Shape *shape = instruction->shape;
    uint32_t end = position(writer), field = end - shape->length + shape->displacement_offset;
    uint64_t target = instruction->target;
    switch (instruction->reference) {
    case REFERENCE_ORIGINAL:
        check_reach(writer, target);
        add_fixup(writer, field, FIXUP_ORIGINAL, 0, target - end);
        break;
    case REFERENCE_FUNCTION:
        branch_to_module(writer, target);
        break;
    case REFERENCE_DETOUR:
        note_detour(writer, (BlockId)target);
        add_fixup(writer, end - FIELD_BYTES, FIXUP_PART_DISTANCE, PART_COLD,
                  writer->plan.blocks[target].place.offset - end);
        break;
    case REFERENCE_TABLE:
        add_fixup(writer, field, FIXUP_PART_DISTANCE, PART_TABLES,
                  writer->table_offsets[target] - end);
        break;
    case REFERENCE_TABLE_SHIFT:
        add_fixup(writer, field, FIXUP_PART, PART_TABLES,
                  (uint64_t)shape_displacement(shape, instruction->bytes) +
                      writer->table_offsets[target] -
                      writer->function->tables.items[target].original);
        break;
    case REFERENCE_COUNTER:
        add_fixup(writer, field, FIXUP_COUNTER, 0,
                  FIRST_COUNTER_OFFSET + WORD_BYTES * target +
                      (uint64_t)shape_displacement(shape, instruction->bytes));
        break;
    case REFERENCE_COUNTER_NUMBER:
        add_fixup(writer, end - FIELD_BYTES, FIXUP_COUNTER_NUMBER, 0, target);
        break;
    case REFERENCE_THREAD_FIELD:
        add_fixup(writer, field, FIXUP_THREAD_FIELD, 0,
                  FIRST_COUNTER_OFFSET + target +
                      (uint64_t)shape_displacement(shape, instruction->bytes));
        break;
    case REFERENCE_ROUTINE:
        add_fixup(writer, end - FIELD_BYTES, FIXUP_ROUTINE, 0, target);
        break;
    case REFERENCE_SIDE_ENTRY:
        add_fixup(writer, end - FIELD_BYTES, FIXUP_SIDE_ENTRY, 0, target);
        break;
    case REFERENCE_CELL:
        add_fixup(writer, end - FIELD_BYTES, FIXUP_CELL, 0,
                  target - cell_origin(writer->function->program->module));
        break;
    case REFERENCE_BLOCK:
        add_fixup(writer, end - FIELD_BYTES, FIXUP_PART_DISTANCE,
                  writer->plan.blocks[target].place.part,
                  writer->plan.blocks[target].place.offset - end);
        break;
    case REFERENCE_EXIT:
        vec_push(writer->function->arena, &writer->copy->exits,
                 (Twin){target, {writer->instruction_start, (uint8_t)writer->part}});
        break;
    case REFERENCE_SETTLED:
        break;
    default:
        add_fixup(writer, end - FIELD_BYTES, FIXUP_RUNTIME, 0, target);
    }
}

static void note_site(Writer *writer, const Instruction *instruction)
{
    const MarkSite *site = instruction_site(writer->function, instruction);
    if (site)
        vec_push(writer->arena, &writer->copy->marks,
                 (SiteCopy){*site, {position(writer), (uint8_t)writer->part}});
}

static void write_instruction(Writer *writer, const Instruction *instruction)
{
    set_frame(writer, instruction->frame);
    if (instruction->shape->operation == OP_SITE)
        note_site(writer, instruction);
    if (instruction->shape->operation == OP_NOP && instruction->origin) /* which is a probe */
        vec_push(writer->arena, &writer->copy->probes,
                 (Twin){instruction->origin, {position(writer), (uint8_t)writer->part}});
    writer->instruction_start = position(writer);
    write_bytes(&writer->out->bytes, instruction->bytes, instruction->shape->length);
    if (instruction->reference != REFERENCE_NONE)
        note_reference(writer, instruction);
}

static void write_encoding(Writer *writer, Encoding encoding)
{
    write_bytes(&writer->out->bytes, encoding.bytes, encoding.length);
}

static void write_counted_branch(Writer *writer, const Instruction *branch, int32_t distance)
{
    write_bytes(&writer->out->bytes, branch->bytes, branch->shape->immediate_offset);
    write_byte(&writer->out->bytes, (uint8_t)distance);
}

static void write_jump(Writer *writer, const Block *block, const Jump *jump)
{
    Place target = jump->to == NO_INDEX ? (Place){0} : writer->plan.blocks[jump->to].place;
    int32_t distance = (int32_t)(target.offset - position(writer) - jump_size(block, jump));
    set_frame(writer, jump->frame);
    if (jump->kind == JUMP_COUNTED) {
        write_counted_branch(writer, block_last(block),
                             jump->is_short ? distance : SHORT_JUMP_BYTES);
        if (jump->is_short)
            return;
        write_encoding(writer, encode_jump(true, JUMP_BYTES));
    }
    write_encoding(writer, jump->kind == JUMP_IF
                               ? encode_branch(jump->condition, jump->is_short, distance)
                               : encode_jump(jump->is_short, distance));
    if (jump->to != NO_INDEX && !jump->is_short)
        note_detour(writer, jump->to);
    if (jump->to == NO_INDEX)
        branch_to_module(writer, jump->address);
    else if (target.part != writer->part)
        add_fixup(writer, position(writer) - FIELD_BYTES, FIXUP_PART_DISTANCE, target.part,
                  (uint64_t)distance);
}

static const Instruction *next_original(const Block *block, uint32_t from)
{
    for (uint32_t i = from; i < block->instruction_count; i++)
        if (block->instructions[i].origin)
            return &block->instructions[i];
    return NULL;
}

static void note_exit(Writer *writer, const Block *block, uint32_t counter)
{
    const Function *function = writer->function;
    const Instruction *next = next_original(block, counter + 1);
    if (counter + 1 == block->instruction_count && block->end == END_FALL)
        next = next_original(function_block(function, block_edge(function, block, 0)->to), 0);
    if (next && next->transfer && block->instructions[counter].frame.stack_shift == 0)
        vec_push(function->arena, &writer->copy->exits,
                 (Twin){next->origin, {position(writer), (uint8_t)writer->part}});
}

/* A thread that comes in at an instruction also runs what was inserted in front of it. */
static void write_instructions(Writer *writer, const Block *block)
{
    Place arrival = {position(writer), (uint8_t)writer->part};
    for (uint32_t i = 0; i < block->instruction_count; i++) {
        const Instruction *instruction = &block->instructions[i];
        if (instruction->transfer > TRANSFER_EXIT) {
            TwinVec *twins = instruction->transfer == TRANSFER_GATE ? &writer->copy->gates
                                                                    : &writer->copy->loops;
            vec_push(writer->function->arena, twins, (Twin){instruction->origin, arrival});
        }
        if (instruction->reference == REFERENCE_COUNTER)
            note_exit(writer, block, i);
        if (instruction->routine)
            vec_push(writer->function->arena, &writer->copy->inlined,
                     (Twin){instruction->routine - 1, {position(writer), (uint8_t)writer->part}});
        if (instruction_is_copied(writer->function, instruction))
            write_instruction(writer, instruction);
        if (instruction->origin)
            arrival.offset = position(writer);
    }
}

static void note_origins(Writer *writer, BlockId id)
{
    const Block *block = function_block(writer->function, id);
    const PlacedBlock *placed = &writer->plan.blocks[id];
    Run start = {block->address, placed->place.offset, placed->place.part, RUN_COPIED, true};
    if (block->is_inlined)
        start.kind = writer->enters_head && writer->enters_head[id] ? RUN_INLINED : RUN_ADDED;
    note_runs(writer->function, block, start, placed->jump_count > 0, &writer->copy->runs);
}

static void write_block(Writer *writer, BlockId id)
{
    const Block *block = function_block(writer->function, id);
    const PlacedBlock *placed = &writer->plan.blocks[id];
    uint32_t padding = placed->place.offset - position(writer);
    if (padding) {
        set_frame(writer, block->frame);
        encode_nops(buffer_extend(&writer->out->bytes, padding), padding);
    }
    if (!writer->function->counts)
        note_origins(writer, id);
    write_instructions(writer, block);
    for (uint32_t i = 0; i < placed->jump_count; i++)
        write_jump(writer, block, &placed->jumps[i]);
}

static const void *keep(Writer *writer, Buffer *buffer, size_t item_size, uint32_t *count)
{
    *count = (uint32_t)(buffer->size / item_size);
    buffer->size = 0;
    return *count ? arena_copy(writer->arena, buffer->data, *count, item_size) : NULL;
}

static void finish_part(Writer *writer, uint8_t alignment)
{
    Fragment *fragment = &writer->copy->parts[writer->part];
    Assembler *out = writer->out;
    fragment->bytes = keep(writer, &out->bytes, 1, &fragment->size);
    fragment->unwind = keep(writer, &out->unwind, 1, &fragment->unwind_size);
    fragment->fixups = keep(writer, &out->fixups, sizeof(Fixup), &fragment->fixup_count);
    fragment->sites = keep(writer, &out->sites, sizeof(CopySite), &fragment->site_count);
    fragment->alignment = alignment;
}

static void write_code(Writer *writer, PartKind part)
{
    uint8_t alignment = 1;
    writer->part = part;
    writer->frame = (FrameState){NO_INDEX, NO_INDEX, 0};
    writer->row = FRAME_AT_ENTRY;
    writer->row_start = writer->site_start = 0;
    VEC_EACH (id, &writer->plan.parts[part]) {
        alignment = MAX(alignment, function_block(writer->function, *id)->alignment);
        write_block(writer, *id);
    }
    close_site(writer);
    finish_part(writer, alignment);
}

static void write_table_entry(Writer *writer, const Table *table, uint32_t start, TableEntry entry)
{
    uint32_t offset = position(writer);
    write_unsigned(&writer->out->bytes, entry.address - table->anchor, table->entry_size);
    if (entry.edge == NO_INDEX)
        return;
    Place target = writer->plan.blocks[writer->function->edges.items[entry.edge].to].place;
    if (!table->original)
        add_fixup(writer, offset, FIXUP_PART_DISTANCE, target.part, target.offset - start);
    else
        add_fixup(writer, offset, table->entry_size == WORD_BYTES ? FIXUP_PART_64 : FIXUP_PART,
                  target.part, target.offset - table->anchor);
}

/* Tables come first, as the code needs their offsets. */
static void write_tables(Writer *writer)
{
    const Function *function = writer->function;
    writer->part = PART_TABLES;
    writer->table_offsets = arena_array(function->arena, uint32_t, function->tables.count);
    for (uint32_t i = 0; i < function->tables.count; i++) {
        const Table *table = &function->tables.items[i];
        write_padding(&writer->out->bytes, table->entry_size, 0);
        writer->table_offsets[i] = position(writer);
        VEC_EACH (entry, &table->entries)
            write_table_entry(writer, table, writer->table_offsets[i], *entry);
    }
    finish_part(writer, WORD_BYTES);
}

static void note_labels(Writer *writer)
{
    const Function *function = writer->function;
    VEC_EACH (id, &function->order)
        if (function_block(function, *id)->is_transfer_point)
            vec_push(
                writer->arena, &writer->copy->labels,
                (Twin){function_block(function, *id)->address, writer->plan.blocks[*id].place});
}

static const Handlers *keep_handlers(const Handlers *source, Arena *arena)
{
    Handlers *handlers = arena_copy(arena, source, 1, sizeof *source);
    vec_keep(arena, &handlers->actions);
    vec_keep(arena, &handlers->types);
    vec_keep(arena, &handlers->type_is_set);
    vec_keep(arena, &handlers->specifications);
    return handlers;
}

Reason assemble_function(Assembler *assembler, const Function *function, Arena *arena, Copy *copy)
{
    Writer writer = {.out = assembler,
                     .function = function,
                     .plan = plan_branches(function),
                     .enters_head = function->unsure ? find_head_entries(function) : NULL,
                     .arena = arena,
                     .copy = copy};
    *copy = (Copy){
        .entry = function->entry,
        .direct_entry = writer.plan.blocks[BLOCK_ENTRY].place,
        .handlers =
            function->has_exception_table ? keep_handlers(&function->handlers, arena) : NULL,
        .personality = function->personality,
        .has_unwind = function->has_unwind,
        .taken_branches = writer.plan.taken_branches,
        .spared_branches = function->spared_branches,
        .unsure = function->unsure,
        .originals = function->originals,
        .needs_original = function->needs_original,
    };
    write_tables(&writer);
    for (PartKind part = PART_HOT; part < CODE_PART_COUNT; part++)
        write_code(&writer, part);
    note_labels(&writer);
    VEC_EACH (id, &function->side_entries)
        vec_push(arena, &copy->side_entries, writer.plan.blocks[*id].place);
    vec_keep(arena, &copy->originals);
    vec_keep(arena, &copy->runs);
    vec_keep(arena, &copy->gates);
    vec_keep(arena, &copy->loops);
    vec_keep(arena, &copy->exits);
    vec_keep(arena, &copy->inlined);
    vec_keep(arena, &copy->detours);
    return writer.reason;
}

void assembler_free(Assembler *assembler)
{
    buffer_free(&assembler->bytes);
    buffer_free(&assembler->unwind);
    buffer_free(&assembler->fixups);
    buffer_free(&assembler->sites);
}
