#include "debug/line_program.h"

#include <dwarf.h>
#include <limits.h>
#include <string.h>

#include "debug/paths.h"

enum { MIN_VERSION = 2, MAX_VERSION = 5, MD5_BYTES = 16, LAST_OPCODE = 255 };

typedef struct {
    Reader reader;
    const LineSections *sections;
    size_t offset_bytes;
    Arena *arena;
} Header;

static const char *string_at(Header *header, Bytes section)
{
    uint64_t offset = read_unsigned(&header->reader, header->offset_bytes);
    if (offset < section.size &&
        memchr(section.data + offset, '\0', MIN(section.size - offset, PATH_MAX)))
        return (const char *)section.data + offset;
    header->reader.failed = true;
    return NULL;
}

/* A field is a string or a number, and is returned as a file's name or as its folder. */
static LineFile read_field(Header *header, uint64_t form)
{
    Reader *reader = &header->reader;
    switch (form) {
    case DW_FORM_string:
        return (LineFile){.name = read_string(reader)};
    case DW_FORM_line_strp:
        return (LineFile){.name = string_at(header, header->sections->table_strings)};
    case DW_FORM_strp:
        return (LineFile){.name = string_at(header, header->sections->strings)};
    case DW_FORM_udata:
        return (LineFile){.folder = read_uleb(reader)};
    case DW_FORM_data1:
        return (LineFile){.folder = read_byte(reader)};
    case DW_FORM_data2:
        return (LineFile){.folder = read_unsigned(reader, sizeof(uint16_t))};
    case DW_FORM_data4:
        return (LineFile){.folder = read_unsigned(reader, sizeof(uint32_t))};
    case DW_FORM_data8:
        return (LineFile){.folder = read_unsigned(reader, sizeof(uint64_t))};
    case DW_FORM_data16:
    case DW_FORM_block:
        read_bytes(reader, form == DW_FORM_block ? read_uleb(reader) : MD5_BYTES);
        return (LineFile){0};
    default:
        reader->failed = true;
        return (LineFile){0};
    }
}

/* `layout` stands at the pairs of content and form that describe each entry. */
static LineFile read_entry(Header *header, Reader layout, uint8_t field_count)
{
    LineFile entry = {0};
    for (uint8_t i = 0; i < field_count; i++) {
        uint64_t content = read_uleb(&layout), form = read_uleb(&layout);
        if (content > DW_LNCT_MD5 && (form == DW_FORM_line_strp || form == DW_FORM_strp)) {
            read_bytes(&header->reader, header->offset_bytes); /* such as embedded source */
            continue;
        }
        LineFile field = read_field(header, form);
        entry.name = content == DW_LNCT_path ? field.name : entry.name;
        entry.folder = content == DW_LNCT_directory_index ? field.folder : entry.folder;
    }
    header->reader.failed |= !entry.name;
    return entry;
}

static void read_described_list(Header *header, LineProgram *program, bool of_folders)
{
    Reader *reader = &header->reader;
    uint8_t field_count = read_byte(reader);
    Reader layout = *reader;
    for (int i = 0; i < 2 * field_count; i++)
        read_uleb(reader);
    for (uint64_t left = read_uleb(reader); left > 0 && !reader->failed; left--) {
        LineFile entry = read_entry(header, layout, field_count);
        if (of_folders)
            vec_push(header->arena, &program->folders, entry.name);
        else
            vec_push(header->arena, &program->files, entry);
    }
}

/* Before version 5, folder 0 is the unit's and there is no file 0. */
static void read_plain_lists(Header *header, LineProgram *program, const char *unit_folder)
{
    Reader *reader = &header->reader;
    vec_push(header->arena, &program->folders, unit_folder);
    for (const char *folder; *(folder = read_string(reader));)
        vec_push(header->arena, &program->folders, folder);
    vec_push(header->arena, &program->files, (LineFile){0});
    for (const char *name; *(name = read_string(reader));) {
        vec_push(header->arena, &program->files, (LineFile){name, read_uleb(reader)});
        read_uleb(reader); /* time */
        read_uleb(reader); /* size */
    }
}

/* Narrows the reader to the table, past its length. */
static void enter_table(Header *header, uint64_t offset)
{
    Reader section = reader_over(header->sections->tables);
    read_bytes(&section, offset);
    uint64_t length = read_unsigned(&section, sizeof(uint32_t));
    header->offset_bytes = length == UINT32_MAX ? sizeof(uint64_t) : sizeof(uint32_t);
    if (length == UINT32_MAX)
        length = read_unsigned(&section, sizeof(uint64_t));
    header->reader = reader_over(read_bytes(&section, length));
    header->reader.failed = section.failed;
}

static void read_parameters(Reader *reader, uint64_t version, LineProgram *program)
{
    program->address_step = read_byte(reader);
    if (version >= 4)
        read_byte(reader); /* operations in an instruction */
    program->starts_statements = read_byte(reader);
    program->line_base = (int8_t)read_byte(reader);
    program->line_range = read_byte(reader);
    program->first_special = read_byte(reader);
    program->operand_counts = read_bytes(reader, (uint64_t)program->first_special - 1);
}

bool line_program_open(LineProgram *program, const LineSections *sections, uint64_t offset,
                       const char *unit_folder, Arena *arena)
{
    *program = (LineProgram){0};
    Header header = {.sections = sections, .arena = arena};
    Reader *reader = &header.reader;
    enter_table(&header, offset);
    uint64_t version = read_unsigned(reader, sizeof(uint16_t));
    if (version >= 5)
        read_bytes(reader, 2); /* the sizes of an address and a segment */
    Bytes fields = read_bytes(reader, read_unsigned(reader, header.offset_bytes));
    program->instructions = read_bytes(reader, reader_remaining(reader));
    if (reader->failed || version < MIN_VERSION || version > MAX_VERSION)
        return false;

    *reader = reader_over(fields);
    read_parameters(reader, version, program);
    if (version >= 5) {
        read_described_list(&header, program, true);
        read_described_list(&header, program, false);
    } else {
        read_plain_lists(&header, program, unit_folder);
    }
    return !reader->failed && program->line_range;
}

static bool is_too_long(const char *path)
{
    return path && strnlen(path, PATH_MAX) == PATH_MAX;
}

const char *line_program_path(const LineProgram *program, uint64_t file, Arena *arena)
{
    const LineFile *entry = file < program->files.count ? &program->files.items[file] : NULL;
    if (!entry || !entry->name || entry->folder >= program->folders.count)
        return NULL;
    const char *folder = program->folders.items[entry->folder], *home = program->folders.items[0];
    if (is_too_long(entry->name) || is_too_long(folder) || is_too_long(home))
        return NULL;
    const char *path = path_join(arena, folder, entry->name);
    return entry->folder ? path_join(arena, home, path) : path;
}

typedef struct {
    const LineProgram *program;
    Reader reader;
    LineEntry state;
    LineEntries *entries;
    Arena *arena;
} Machine;

static void start_sequence(Machine *machine)
{
    machine->state = (LineEntry){.position = {.file = 1, .line = 1},
                                 .is_statement = machine->program->starts_statements};
}

static void add_entry(Machine *machine)
{
    vec_push(machine->arena, machine->entries, machine->state);
    machine->state.position.discriminator = 0;
    machine->state.ends_prologue = machine->state.begins_epilogue = false;
}

static void advance(Machine *machine, uint64_t steps)
{
    machine->state.address += steps * machine->program->address_step;
}

static void run_extended(Machine *machine)
{
    Reader operands = reader_over(read_bytes(&machine->reader, read_uleb(&machine->reader)));
    uint8_t opcode = read_byte(&operands);
    if (opcode == DW_LNE_end_sequence) {
        machine->state.ends_sequence = true;
        add_entry(machine);
        start_sequence(machine);
    } else if (opcode == DW_LNE_set_address) {
        machine->state.address = read_unsigned(&operands, sizeof(uint64_t));
    } else if (opcode == DW_LNE_set_discriminator) {
        machine->state.position.discriminator = (uint32_t)read_uleb(&operands);
    }
    machine->reader.failed |= operands.failed;
}

static void run_standard(Machine *machine, uint8_t opcode)
{
    const LineProgram *program = machine->program;
    Reader *reader = &machine->reader;
    switch (opcode) {
    case DW_LNS_copy:
        add_entry(machine);
        break;
    case DW_LNS_advance_pc:
        advance(machine, read_uleb(reader));
        break;
    case DW_LNS_advance_line:
        machine->state.position.line += (uint32_t)read_sleb(reader);
        break;
    case DW_LNS_set_file:
        machine->state.position.file = (uint32_t)read_uleb(reader);
        break;
    case DW_LNS_set_column:
        machine->state.position.column = (uint32_t)read_uleb(reader);
        break;
    case DW_LNS_negate_stmt:
        machine->state.is_statement = !machine->state.is_statement;
        break;
    case DW_LNS_set_prologue_end:
        machine->state.ends_prologue = true;
        break;
    case DW_LNS_set_epilogue_begin:
        machine->state.begins_epilogue = true;
        break;
    case DW_LNS_const_add_pc:
        advance(machine, (LAST_OPCODE - program->first_special) / program->line_range);
        break;
    case DW_LNS_fixed_advance_pc:
        machine->state.address += read_unsigned(reader, sizeof(uint16_t));
        break;
    default:
        for (uint8_t i = 0; i < program->operand_counts.data[opcode - 1]; i++)
            read_uleb(reader);
    }
}

bool line_program_run(const LineProgram *program, LineEntries *entries, Arena *arena)
{
    Machine machine = {program, reader_over(program->instructions), {0}, entries, arena};
    start_sequence(&machine);
    while (reader_remaining(&machine.reader) && !machine.reader.failed) {
        uint8_t opcode = read_byte(&machine.reader);
        if (opcode >= program->first_special) {
            int special = opcode - program->first_special;
            advance(&machine, special / program->line_range);
            machine.state.position.line += program->line_base + special % program->line_range;
            add_entry(&machine);
        } else if (opcode) {
            run_standard(&machine, opcode);
        } else {
            run_extended(&machine);
        }
    }
    return !machine.reader.failed;
}
