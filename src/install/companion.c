/* companion.c - where the module's debug information is in a file of its own, so is the output's.
 * This companion has the output's sections without their bytes, and the revised debug sections. It
 * is named after the output's build id, so it never replaces the debug file of anything else. */
#include <string.h>
#include <zlib.h>

#include "debug/debug_file.h"
#include "debug/paths.h"
#include "debug/search.h"
#include "install/draft.h"

#define LINK_SECTION ".gnu_debuglink"
#define NAME_PATTERN "hone-0000000000000000.debug"

enum { NAME_ID_OFFSET = sizeof "hone-" - 1, NAME_ID_BYTES = 8, LINK_ALIGNMENT = 4 };

static Bytes raw_bytes(const DebugFile *file, const Elf64_Shdr *header)
{
    Bytes whole, bytes = {0};
    whole.data = (const uint8_t *)elf_rawfile(file->elf, &whole.size);
    if (header && header->sh_type != SHT_NOBITS)
        bytes_slice(whole, header->sh_offset, header->sh_size, &bytes);
    return bytes;
}

static void take_symbols(Companion *companion, const DebugFile *file, const Elf64_Shdr *header)
{
    Bytes bytes = raw_bytes(file, header);
    SymbolTable table = {arena_copy(&companion->draft.arena, bytes.data, bytes.size, 1),
                         (uint32_t)(bytes.size / sizeof(Elf64_Sym)),
                         raw_bytes(file, elf64_getshdr(elf_getscn(file->elf, header->sh_link)))};
    for (uint32_t i = 0; i < table.count; i++)
        if (table.items[i].st_name >= table.strings.size)
            return;
    companion->module.symbols = table;
    companion->module.sections.count = 0; /* so that symbols find their sections by address */
}

/* A relative path to the file that dwz made would lead nowhere from the companion's folder. */
static Bytes anchor_shared_link(const DebugFile *file, Bytes link, Arena *arena)
{
    Reader reader = reader_over(link);
    const char *name = read_string(&reader);
    Bytes id = read_bytes(&reader, reader_remaining(&reader));
    const char *path = reader.failed || name[0] == '/'
                           ? NULL
                           : find_shared_debug_file(&(Search){0}, file->path, name, id, arena);
    if (!path)
        return link;
    Buffer anchored = {0};
    write_string(&anchored, path_resolve(arena, path));
    write_bytes(&anchored, id.data, id.size);
    return buffer_finish(&anchored, arena);
}

static void take_debug_sections(Companion *companion, const DebugFile *file)
{
    size_t names = 0;
    elf_getshdrstrndx(file->elf, &names);
    for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
        const Elf64_Shdr *header = elf64_getshdr(section);
        const char *name = header ? elf_strptr(file->elf, names, header->sh_name) : NULL;
        if (!name || (header->sh_flags & SHF_ALLOC) || !raw_bytes(file, header).size)
            continue;
        if (header->sh_type == SHT_SYMTAB)
            take_symbols(companion, file, header);
        else if (strcmp(name, ".gnu_debugaltlink") == 0)
            add_section(&companion->draft, name, (Elf64_Shdr){.sh_type = SHT_PROGBITS},
                        anchor_shared_link(file, raw_bytes(file, header), &companion->draft.arena));
        else if (header->sh_type == SHT_PROGBITS &&
                 (strstr(name, "debug_") || strcmp(name, ".gdb_index") == 0))
            add_section(&companion->draft, name, *header, raw_bytes(file, header));
    }
}

/* The module's own symbols may be stripped. */
static void name_copies(Companion *companion, const DebugFile *file)
{
    Arena *arena = &companion->draft.arena;
    SymbolVec functions = debug_file_functions(file, arena);
    vec_keep(arena, &companion->overlay.symbols);
    VEC_EACH (copy, &companion->overlay.symbols) {
        uint32_t index = vec_count_below(&functions, copy->origin);
        if (!copy->name && index < functions.count &&
            functions.items[index].address == copy->origin)
            copy->name = functions.items[index].name;
    }
}

void begin_companion(Companion *companion, const Draft *output, const DebugFile *file)
{
    Draft *draft = &companion->draft;
    companion->module = *output->module;
    companion->overlay = *output->overlay;
    *draft = (Draft){.module = &companion->module,
                     .overlay = &companion->overlay,
                     .old_section_count = output->old_section_count,
                     .old_loaded_end = output->old_loaded_end,
                     .new_loaded_count = output->new_loaded_count,
                     .text_section = output->text_section,
                     .is_companion = true};
    VEC_EACH (section, &output->sections) {
        Section hollow = *section;
        bool is_rewritten =
            section->header.sh_type == SHT_SYMTAB || section->header.sh_type == SHT_STRTAB;
        if (is_loaded(section))
            hollow.header.sh_type = SHT_NOBITS;
        else if (!is_rewritten)
            hollow = (Section){.name = ""};
        hollow.bytes = (Bytes){0};
        vec_push(&draft->arena, &draft->sections, hollow);
    }
    take_debug_sections(companion, file);
    name_copies(companion, file);
}

void link_to_companion(Draft *output, Companion *companion)
{
    size_t size = align_up(sizeof NAME_PATTERN, LINK_ALIGNMENT) + sizeof(uint32_t);
    companion->link = arena_zeroed(&output->arena, size, 1);
    memcpy(companion->link, NAME_PATTERN, sizeof NAME_PATTERN);
    Bytes bytes = {(const uint8_t *)companion->link, size};
    Section *section = find_section(output, LINK_SECTION);
    if (section)
        replace_contents(section, bytes);
    else
        add_section(output, LINK_SECTION,
                    (Elf64_Shdr){.sh_type = SHT_PROGBITS, .sh_addralign = LINK_ALIGNMENT}, bytes);
}

/* Readers compare the segments of the two files, to see whether one has been moved. */
static void take_segments(Draft *draft, const Draft *output)
{
    VEC_EACH (segment, &output->segments) {
        if (segment->p_type != PT_LOAD)
            continue;
        vec_push(&draft->arena, &draft->segments, *segment);
        vec_last(&draft->segments).p_offset %= MAX(segment->p_align, 1);
        vec_last(&draft->segments).p_filesz = 0;
    }
    draft->size = sizeof(Elf64_Ehdr) + draft->segments.count * sizeof(Elf64_Phdr);
    buffer_extend(&draft->head, draft->size);
}

bool finish_companion(Companion *companion, const Draft *output, Error *err)
{
    Draft *draft = &companion->draft;
    Elf64_Ehdr header = *output->module->header;
    take_segments(draft, output);
    repeat_build_id(draft, output->build_id);
    add_symbol_table(draft);
    if (!lay_out_sections(draft, &header, err))
        return false;
    write_head(draft, header);
    vec_sort_by_address(&draft->pieces);

    for (size_t i = 0; i < MIN(output->build_id.size, NAME_ID_BYTES); i++)
        memcpy(companion->link + NAME_ID_OFFSET + 2 * i,
               arena_printf(&draft->arena, "%02x", output->build_id.data[i]), 2);
    uint32_t checksum = 0;
    uint64_t position = 0;
    VEC_EACH (piece, &draft->pieces) {
        for (; position < piece->offset; position++)
            checksum = (uint32_t)crc32_z(checksum, (const uint8_t *)"", 1);
        checksum = (uint32_t)crc32_z(checksum, piece->bytes.data, piece->bytes.size);
        position += piece->bytes.size;
    }
    memcpy(companion->link + align_up(sizeof NAME_PATTERN, LINK_ALIGNMENT), &checksum,
           sizeof checksum);
    return true;
}
