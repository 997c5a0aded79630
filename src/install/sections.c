/* sections.c - the section headers of the output. strip keeps only the bytes that sections cover,
 * and does not renumber dynamic symbols, so new loaded sections come before all that it removes. */
#include <string.h>

#include "install/draft.h"

enum { CODE_ALIGNMENT = 64, DATA_ALIGNMENT = 8, INDEX_ALIGNMENT = 4 };

void replace_contents(Section *section, Bytes bytes)
{
    section->bytes = bytes;
    section->header.sh_size = bytes.size;
    section->is_fresh = true;
}

uint32_t add_section(Draft *draft, const char *name, Elf64_Shdr header, Bytes bytes)
{
    Section section = {.header = header, .name = name, .old_address = header.sh_addr};
    replace_contents(&section, bytes);
    draft->new_loaded_count += is_loaded(&section);
    vec_push(&draft->arena, &draft->sections, section);
    return draft->sections.count - 1;
}

void add_placed_section(Draft *draft, const char *name, Elf64_Shdr header, uint64_t size)
{
    uint32_t index = add_section(draft, name, header, (Bytes){0});
    draft->sections.items[index].header.sh_size = size;
}

Section *find_section(Draft *draft, const char *name)
{
    VEC_EACH (section, &draft->sections)
        if (!is_loaded(section) && strcmp(section->name, name) == 0)
            return section;
    return NULL;
}

/* Static relocations would miss the new code, and they go by the old symbol numbers. */
static bool is_static_relocation(const Elf64_Shdr *header)
{
    return (header->sh_type == SHT_RELA || header->sh_type == SHT_REL) &&
           !(header->sh_flags & SHF_ALLOC);
}

static SectionVec copy_sections(const Module *module, Arena *arena)
{
    SectionVec sections = {0};
    VEC_EACH (header, &module->sections) {
        Section section = {*header, module_section_name(module, header), header->sh_addr,
                           module_section_bytes(module, header), false};
        if (sections.count == 0 || header->sh_type == SHT_NULL || is_static_relocation(header))
            section = (Section){.name = ""};
        vec_push(arena, &sections, section);
    }
    return sections;
}

void take_sections(Draft *draft)
{
    const Module *module = draft->module;
    draft->sections = module->sections.count > 1 ? copy_sections(module, &draft->arena)
                                                 : infer_sections(module, &draft->arena);
    draft->old_section_count = draft->sections.count;
    draft->old_loaded_end = 1;
    for (uint32_t i = 0; i < draft->sections.count; i++)
        if (is_loaded(&draft->sections.items[i]))
            draft->old_loaded_end = i + 1;
}

static uint32_t add_overlay_section(Draft *draft, const char *name, PlacedBytes placed,
                                    uint64_t flags, uint64_t alignment)
{
    if (placed.bytes.size == 0)
        return SHN_UNDEF;
    Elf64_Shdr header = {.sh_type = SHT_PROGBITS,
                         .sh_flags = SHF_ALLOC | flags,
                         .sh_addr = placed.address,
                         .sh_addralign = placed.address % alignment ? 1 : alignment};
    return add_section(draft, name, header, placed.bytes);
}

/* Debuggers find the unwind tables by name. */
static void add_frame_section(Draft *draft, const char *name, PlacedBytes placed,
                              uint64_t alignment)
{
    VEC_EACH (section, &draft->sections)
        if (placed.bytes.size > 0 && strcmp(section->name, name) == 0)
            section->name = arena_printf(&draft->arena, ".hone.old%s", name);
    add_overlay_section(draft, name, placed, 0, alignment);
}

void add_overlay_sections(Draft *draft)
{
    const Overlay *overlay = draft->overlay;
    Elf64_Shdr state = {.sh_type = SHT_NOBITS,
                        .sh_flags = SHF_ALLOC | SHF_WRITE,
                        .sh_addr = overlay->state.start,
                        .sh_addralign = DATA_ALIGNMENT};
    if (overlay->state.end > overlay->state.start)
        add_placed_section(draft, ".hone.state", state, overlay->state.end - overlay->state.start);
    draft->text_section =
        add_overlay_section(draft, ".hone.text", overlay->text, SHF_EXECINSTR, CODE_ALIGNMENT);
    add_overlay_section(draft, ".hone.data", overlay->data, 0, DATA_ALIGNMENT);
    add_overlay_section(draft, ".hone.except_table", overlay->frames.exceptions, 0, 1);
    add_frame_section(draft, ".eh_frame", overlay->frames.frames, DATA_ALIGNMENT);
    add_frame_section(draft, ".eh_frame_hdr", overlay->frames.index, INDEX_ALIGNMENT);
}

uint32_t final_index(const Draft *draft, uint32_t index)
{
    if (index < draft->old_loaded_end ||
        index >= draft->old_section_count + draft->new_loaded_count)
        return index;
    if (index < draft->old_section_count)
        return index + draft->new_loaded_count;
    return index - draft->old_section_count + draft->old_loaded_end;
}

/* Returns the index of the section that holds them. */
static uint32_t write_names(Draft *draft)
{
    uint32_t index = draft->module->section_names;
    if (!index || is_loaded(&draft->sections.items[index]))
        index = add_section(draft, ".shstrtab",
                            (Elf64_Shdr){.sh_type = SHT_STRTAB, .sh_addralign = 1}, (Bytes){0});
    Buffer names = {0};
    write_byte(&names, 0);
    VEC_EACH (section, &draft->sections) {
        section->header.sh_name = section->name[0] ? (Elf64_Word)names.size : 0;
        if (section->name[0])
            write_string(&names, section->name);
    }
    replace_contents(&draft->sections.items[index], buffer_finish(&names, &draft->arena));
    return index;
}

static void place_section(Draft *draft, Section *section)
{
    Elf64_Shdr *header = &section->header;
    if (header->sh_type == SHT_NULL)
        return;
    bool is_kept =
        is_loaded(section) || header->sh_offset + section->bytes.size <= draft->kept.size;
    if (!draft->is_companion && !section->is_fresh && is_kept) {
        header->sh_offset = kept_offset(draft, header->sh_offset);
    } else if (!draft->is_companion && is_loaded(section)) {
        header->sh_offset = offset_of_address(draft, header->sh_addr);
        put_at_address(draft, header->sh_addr, section->bytes);
    } else if (draft->is_companion && header->sh_type == SHT_NOBITS) {
        header->sh_offset = draft->size;
    } else {
        uint64_t alignment = MIN(MAX(header->sh_addralign, 1), PAGE_BYTES);
        header->sh_offset = append_bytes(draft, section->bytes, alignment);
    }
}

static Elf64_Shdr renumbered(const Draft *draft, Elf64_Shdr header)
{
    header.sh_link = final_index(draft, header.sh_link);
    if (header.sh_type == SHT_RELA || (header.sh_flags & SHF_INFO_LINK))
        header.sh_info = final_index(draft, header.sh_info);
    return header;
}

bool lay_out_sections(Draft *draft, Elf64_Ehdr *header, Error *err)
{
    uint32_t names = write_names(draft), count = draft->sections.count;
    if (count >= SHN_LORESERVE)
        return error_set(err, "has too many sections: with the new ones there would be %u", count);
    Elf64_Shdr *table = arena_array(&draft->arena, Elf64_Shdr, count);
    for (uint32_t i = 0; i < count; i++) {
        place_section(draft, &draft->sections.items[i]);
        table[final_index(draft, i)] = renumbered(draft, draft->sections.items[i].header);
    }
    header->e_shoff =
        append_bytes(draft, (Bytes){(uint8_t *)table, count * sizeof *table}, DATA_ALIGNMENT);
    header->e_shentsize = sizeof *table;
    header->e_shnum = (Elf64_Half)count;
    header->e_shstrndx = (Elf64_Half)final_index(draft, names);
    return true;
}
