/* inferred_sections.c - sections for a module that has no section headers. Debuggers need them to
 * find the symbols of the copies, and strip then drops every byte that none of them covers. */
#include "elf/hash_tables.h"
#include "elf/notes.h"
#include "install/draft.h"

enum { WORD_BYTES = 8 };

typedef struct {
    uint64_t address, size;
    const char *name;
    Elf64_Shdr header; /* without the place, and without the flags that the segment gives */
} Part;

typedef struct {
    const Module *module;
    Arena *arena;
    VEC(Part) parts;  /* what the segments and the dynamic tags tell of */
    AddressVec edges; /* of the segments: no section may lie across one */
    SectionVec sections;
} Inference;

static void add_part(Inference *inference, const char *name, uint64_t address, uint64_t size,
                     Elf64_Shdr header)
{
    if (size > 0 && size <= module_bytes_at(inference->module, address).size)
        vec_push(inference->arena, &inference->parts, (Part){address, size, name, header});
}

static void add_notes(Inference *inference, const Elf64_Phdr *segment)
{
    NoteReader notes = notes_in_segment(inference->module, segment);
    for (Note note; note_next(&notes, &note);)
        add_part(inference,
                 note_is(&note, ELF_NOTE_GNU, NT_GNU_BUILD_ID) ? ".note.gnu.build-id" : ".note",
                 segment->p_vaddr + notes.reader.position - note.record.size, note.record.size,
                 (Elf64_Shdr){.sh_type = SHT_NOTE, .sh_addralign = notes.alignment});
}

static void add_segment_parts(Inference *inference, const Elf64_Phdr *segment)
{
    static const struct {
        const char *name;
        uint32_t segment_type;
        Elf64_Shdr header;
    } kinds[] = {
        {".interp", PT_INTERP, {.sh_type = SHT_PROGBITS}},
        {".dynamic", PT_DYNAMIC, {.sh_type = SHT_DYNAMIC, .sh_entsize = sizeof(Elf64_Dyn)}},
        {".eh_frame_hdr", PT_GNU_EH_FRAME, {.sh_type = SHT_PROGBITS}},
        {".tdata", PT_TLS, {.sh_type = SHT_PROGBITS, .sh_flags = SHF_TLS}},
    };
    for (size_t i = 0; i < COUNT(kinds); i++) {
        Elf64_Shdr header = kinds[i].header;
        header.sh_addralign = segment->p_align;
        if (kinds[i].segment_type == segment->p_type)
            add_part(inference, kinds[i].name, segment->p_vaddr, segment->p_filesz, header);
    }
    if (segment->p_type == PT_NOTE)
        add_notes(inference, segment);
    vec_push(inference->arena, &inference->edges, segment->p_vaddr);
    vec_push(inference->arena, &inference->edges, segment->p_vaddr + segment->p_filesz);
}

/* Version tables are lists of lists, linked by 32-bit distances. */
typedef struct {
    size_t size, next_field;
} ListShape;

static uint64_t distance_at(Bytes table, uint64_t offset)
{
    Reader reader = {.bytes = table, .position = offset};
    return read_unsigned(&reader, sizeof(Elf64_Word));
}

static uint64_t last_in_list(Bytes table, uint64_t offset, size_t next_field)
{
    while (distance_at(table, offset + next_field))
        offset += distance_at(table, offset + next_field);
    return offset;
}

static uint64_t version_table_size(Bytes table, ListShape outer, size_t inner_field,
                                   ListShape inner)
{
    uint64_t last = last_in_list(table, 0, outer.next_field);
    uint64_t last_inner =
        last_in_list(table, last + distance_at(table, last + inner_field), inner.next_field);
    return MAX(last + outer.size, last_inner + inner.size);
}

#define LIST_SHAPE(type, next) ((ListShape){sizeof(type), offsetof(type, next)})

static uint64_t table_size(const Module *module, const LoaderTable *table, Bytes bytes)
{
    HashTable hash;
    switch (table->address_tag) {
    case DT_HASH:
    case DT_GNU_HASH:
        return hash_table_read(module, table->address_tag, &hash) ? hash.bytes.size : 0;
    case DT_SYMTAB:
    case DT_VERSYM:
        return (uint64_t)module->dynamic_symbols.count * table->entry_size;
    case DT_VERDEF:
        return version_table_size(bytes, LIST_SHAPE(Elf64_Verdef, vd_next),
                                  offsetof(Elf64_Verdef, vd_aux),
                                  LIST_SHAPE(Elf64_Verdaux, vda_next));
    case DT_VERNEED:
        return version_table_size(bytes, LIST_SHAPE(Elf64_Verneed, vn_next),
                                  offsetof(Elf64_Verneed, vn_aux),
                                  LIST_SHAPE(Elf64_Vernaux, vna_next));
    default:
        return module_dynamic_value(module, table->size_tag);
    }
}

static void add_table_part(Inference *inference, const LoaderTable *table)
{
    const Module *module = inference->module;
    if (!module_dynamic_tag(module, table->address_tag))
        return;
    uint64_t address = module_dynamic_value(module, table->address_tag);
    add_part(inference, table->name, address,
             table_size(module, table, module_bytes_at(module, address)),
             (Elf64_Shdr){.sh_type = table->type,
                          .sh_entsize = table->entry_size,
                          .sh_addralign = WORD_BYTES});
}

static void emit(Inference *inference, const Elf64_Phdr *load, Part part)
{
    Elf64_Shdr header = part.header;
    header.sh_flags |= SHF_ALLOC | (load->p_flags & PF_W ? SHF_WRITE : 0);
    header.sh_addr = part.address;
    header.sh_offset = load->p_offset + (part.address - load->p_vaddr);
    header.sh_size = part.size;
    header.sh_addralign = 1;
    while (header.sh_addralign < MIN(part.header.sh_addralign, PAGE_BYTES) &&
           part.address % (2 * header.sh_addralign) == 0)
        header.sh_addralign *= 2;
    vec_push(inference->arena, &inference->sections,
             (Section){header, part.name, part.address,
                       module_section_bytes(inference->module, &header), false});
}

static bool is_padding(const Module *module, const Elf64_Phdr *load, AddressRange range)
{
    if (range.end - range.start >= WORD_BYTES || range.end == load->p_vaddr + load->p_filesz)
        return false;
    Reader reader = reader_over(module_bytes_at(module, range.start));
    return read_unsigned(&reader, range.end - range.start) == 0;
}

/* Covers bytes of which nothing is known but their segment's permissions. */
static void emit_unknown(Inference *inference, const Elf64_Phdr *load, AddressRange range)
{
    bool is_code = load->p_flags & PF_X;
    const char *name = is_code ? ".text" : load->p_flags & PF_W ? ".data" : ".rodata";
    Elf64_Shdr header = {.sh_type = SHT_PROGBITS, .sh_flags = is_code ? SHF_EXECINSTR : 0};
    const AddressVec *edges = &inference->edges;
    while (range.start < range.end) {
        uint32_t edge = vec_count_below(edges, range.start + 1);
        uint64_t end = edge < edges->count ? MIN(edges->items[edge], range.end) : range.end;
        if (!is_padding(inference->module, load, (AddressRange){range.start, end}))
            emit(inference, load, (Part){range.start, end - range.start, name, header});
        range.start = end;
    }
}

static uint64_t size_of_headers(const Module *module, const Elf64_Phdr *load)
{
    if (load->p_offset != 0)
        return 0;
    bool has_table = module->header->e_phoff == sizeof(Elf64_Ehdr);
    return sizeof(Elf64_Ehdr) + (has_table ? module->segments.count * sizeof(Elf64_Phdr) : 0);
}

/* It takes no addresses of its own, so it shares them with what follows the initial values. */
static void emit_thread_zeros(Inference *inference, const Elf64_Phdr *load)
{
    const Elf64_Phdr *thread = module_segment(inference->module, PT_TLS);
    if (thread && thread->p_memsz > thread->p_filesz &&
        thread->p_vaddr - load->p_vaddr < load->p_memsz)
        emit(inference, load,
             (Part){thread->p_vaddr + thread->p_filesz,
                    thread->p_memsz - thread->p_filesz,
                    ".tbss",
                    {.sh_type = SHT_NOBITS, .sh_flags = SHF_TLS, .sh_addralign = thread->p_align}});
}

static void emit_load(Inference *inference, const Elf64_Phdr *load)
{
    uint64_t address = load->p_vaddr + size_of_headers(inference->module, load);
    uint64_t end = load->p_vaddr + load->p_filesz;
    for (uint32_t i = vec_count_below(&inference->parts, address);
         i < inference->parts.count && inference->parts.items[i].address < end; i++) {
        Part part = inference->parts.items[i];
        if (part.address < address)
            continue;
        emit_unknown(inference, load, (AddressRange){address, part.address});
        emit(inference, load, part);
        address = part.address + part.size;
    }
    emit_unknown(inference, load, (AddressRange){address, end});
    emit_thread_zeros(inference, load);
    if (load->p_memsz > load->p_filesz)
        emit(inference, load,
             (Part){end, load->p_memsz - load->p_filesz, ".bss", {.sh_type = SHT_NOBITS}});
}

static uint32_t index_of_type(const SectionVec *sections, uint32_t type)
{
    for (uint32_t i = 0; i < sections->count; i++)
        if (sections->items[i].header.sh_type == type)
            return i;
    return SHN_UNDEF;
}

static uint32_t count_local_symbols(const SymbolTable *table)
{
    uint32_t count = 0;
    while (count < table->count && ELF64_ST_BIND(table->items[count].st_info) == STB_LOCAL)
        count++;
    return count;
}

static void link_tables(const Module *module, SectionVec *sections)
{
    uint32_t symbols = index_of_type(sections, SHT_DYNSYM);
    uint32_t names = index_of_type(sections, SHT_STRTAB);
    VEC_EACH (section, sections) {
        Elf64_Shdr *header = &section->header;
        uint32_t type = header->sh_type;
        if (type == SHT_HASH || type == SHT_GNU_HASH || type == SHT_GNU_versym || type == SHT_RELA)
            header->sh_link = symbols;
        if (type == SHT_DYNAMIC || type == SHT_DYNSYM || type == SHT_GNU_verdef ||
            type == SHT_GNU_verneed)
            header->sh_link = names;
        if (type == SHT_DYNSYM)
            header->sh_info = count_local_symbols(&module->dynamic_symbols);
        if (type == SHT_GNU_verdef)
            header->sh_info = (Elf64_Word)module_dynamic_value(module, DT_VERDEFNUM);
        if (type == SHT_GNU_verneed)
            header->sh_info = (Elf64_Word)module_dynamic_value(module, DT_VERNEEDNUM);
    }
}

SectionVec infer_sections(const Module *module, Arena *arena)
{
    Inference inference = {.module = module, .arena = arena};
    VEC_EACH (segment, &module->segments)
        add_segment_parts(&inference, segment);
    for (size_t i = 0; i < LOADER_TABLE_COUNT; i++)
        add_table_part(&inference, &LOADER_TABLES[i]);
    vec_sort_by_address(&inference.parts);
    addresses_sort_unique(&inference.edges);

    vec_push(arena, &inference.sections, (Section){.name = ""});
    VEC_EACH (load, &module->loads)
        emit_load(&inference, load);
    link_tables(module, &inference.sections);
    return inference.sections;
}
