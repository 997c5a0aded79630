#include "code/references.h"

#include <ctype.h>

static void mark(Program *program, uint64_t address, uint8_t marks)
{
    if (range_contains(program->span, address))
        program->marks[address - program->span.start] |= marks;
}

/* At a fixed address, sizes and masks such as 0x800000 and 0xffffff fall among the code. */
static uint8_t mark_for_number(const Program *program, uint64_t value)
{
    enum { LOW_BITS = 0xfff };
    bool is_round = ((value + 1) & LOW_BITS) <= 1;
    return is_round && !program->module->position_independent ? MARK_LOOKS_TAKEN : MARK_TAKEN;
}

static uint8_t mark_for_link(const Program *program, const Link *link)
{
    switch (link->kind) {
    case LINK_CALL:
        return MARK_CALLED;
    case LINK_ADDRESS:
        return mark_for_number(program, link->target);
    case LINK_NUMBER:
        return MARK_LOOKS_TAKEN;
    case LINK_READ:
        return MARK_READ;
    default:
        return MARK_TARGET;
    }
}

void mark_links(Program *program)
{
    VEC_EACH (region, &program->regions)
        for (const Link *link = region->links; link < region->links + region->link_count; link++)
            mark(program, link->target, mark_for_link(program, link));
}

/* The last letters of a long string, with the zeros after them, look like a small address. */
static bool ends_text(const uint8_t *word)
{
    for (const uint8_t *byte = word - sizeof(uint64_t); byte < word + 3; byte++)
        if (!isprint(*byte) && !isspace(*byte))
            return false;
    return true;
}

static void scan_words(Program *program, uint64_t address, uint64_t size)
{
    uint64_t first = align_up(address, sizeof(uint64_t));
    Bytes data = module_bytes_at(program->module, first);
    size = MIN(data.size, size - MIN(size, first - address));
    for (size_t offset = 0; offset + sizeof(uint64_t) <= size; offset += sizeof(uint64_t)) {
        uint64_t word;
        memcpy(&word, data.data + offset, sizeof word);
        if (!range_contains(program->span, word))
            continue;
        uint8_t marks = offset && ends_text(data.data + offset) ? MARK_LOOKS_TAKEN
                                                                : mark_for_number(program, word);
        mark(program, word, marks == MARK_TAKEN ? marks | MARK_IN_DATA : marks);
    }
}

static void scan_data(Program *program)
{
    const Module *module = program->module;
    const Elf64_Shdr *frames = module_section(module, ".eh_frame");
    const Elf64_Shdr *exceptions = module_section(module, ".gcc_except_table");
    VEC_EACH (section, &module->sections)
        if (section->sh_type == SHT_PROGBITS && section != frames && section != exceptions &&
            (section->sh_flags & (SHF_ALLOC | SHF_EXECINSTR)) == SHF_ALLOC)
            scan_words(program, section->sh_addr, section->sh_size);
    /* Assembly code keeps tables among its instructions too, and without sections all data may be
     * in a gap. */
    VEC_EACH (region, &program->regions)
        if (!region->unwind && !region->is_padding)
            scan_words(program, region->start, region->end - region->start);
    if (module->sections.count == 0)
        VEC_EACH (segment, &module->segments)
            if (segment->p_type == PT_LOAD && !(segment->p_flags & PF_X))
                scan_words(program, segment->p_vaddr, segment->p_filesz);
}

static void note_relocation(Program *program, const Relocation *relocation)
{
    if (relocation->kind != RELOCATION_PLT_SLOT || relocation->symbol)
        mark(program, relocation->value, MARK_TAKEN | MARK_IN_DATA);
    Region *changed = program_region_at(program, relocation->address);
    if (changed) {
        mark(program, relocation->address, MARK_READ);
        changed->reason = REASON_RELOCATED_CODE;
    }
}

/* Assembly code exports labels and data with no function's symbol. */
static void mark_other_exports(Program *program)
{
    const SymbolTable *table = &program->module->dynamic_symbols;
    for (const Elf64_Sym *symbol = table->items; symbol < table->items + table->count; symbol++) {
        uint8_t type = ELF64_ST_TYPE(symbol->st_info);
        if ((type == STT_NOTYPE || type == STT_OBJECT) && symbol->st_shndx != SHN_UNDEF &&
            symbol->st_shndx != SHN_ABS)
            mark(program, symbol->st_value, type == STT_OBJECT ? MARK_READ : MARK_TAKEN);
    }
}

void mark_references_from_data(Program *program)
{
    const Module *module = program->module;
    VEC_EACH (relocation, &module->relocations)
        note_relocation(program, relocation);
    VEC_EACH (symbol, &module->functions)
        if (symbol->exported)
            mark(program, symbol->address, MARK_TAKEN | MARK_CALLED);
    mark_other_exports(program);
    VEC_EACH (initializer, &module->initializers)
        mark(program, *initializer, MARK_TAKEN | MARK_CALLED);
    VEC_EACH (probe, &module->probes)
        mark(program, *probe, MARK_READ);
    VEC_EACH (site, &module->sites)
        for (uint64_t i = SITE_SWITCH; i < SITE_BYTES; i++)
            mark(program, site->address + i, MARK_READ);
    VEC_EACH (entry, &program->unwind.entries)
        if (!entry->personality.indirect)
            mark(program, entry->personality.address, MARK_TAKEN);
    if (!module->position_independent)
        scan_data(program);
}
