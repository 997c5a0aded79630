/* symbols.c - the output's .symtab: the module's symbols, and a local one for each copy. Debuggers
 * and profilers that find a .symtab ignore the dynamic symbols, so a new one starts from those. */
#include <stdio.h>
#include <string.h>

#include "install/draft.h"

typedef struct {
    Draft *draft;
    Buffer symbols, names;
} SymbolWriter;

static bool is_local(const Elf64_Sym *symbol)
{
    return ELF64_ST_BIND(symbol->st_info) == STB_LOCAL;
}

/* For a module whose own section numbers have lost their meaning. */
static uint32_t section_around(const Draft *draft, const Elf64_Sym *symbol)
{
    bool is_thread_local = ELF64_ST_TYPE(symbol->st_info) == STT_TLS;
    for (uint32_t i = draft->old_section_count; i-- > 1;) {
        const Section *section = &draft->sections.items[i];
        if (!is_loaded(section))
            continue;
        if (is_thread_local ? (section->header.sh_flags & SHF_TLS) != 0
                            : symbol->st_value - section->old_address < section->header.sh_size)
            return i;
    }
    return SHN_ABS;
}

static Elf64_Sym symbol_in_output(const Draft *draft, Elf64_Sym symbol)
{
    uint32_t index = symbol.st_shndx;
    if (index == SHN_UNDEF || index >= SHN_LORESERVE)
        return symbol;
    if (draft->module->sections.count <= 1)
        index = section_around(draft, &symbol);
    if (index >= draft->old_section_count || !draft->sections.items[index].header.sh_type) {
        symbol.st_shndx = SHN_ABS;
        return symbol;
    }
    const Section *section = &draft->sections.items[index];
    if (symbol.st_value >= section->old_address) /* __ehdr_start lies before its section */
        symbol.st_value += section->header.sh_addr - section->old_address;
    symbol.st_shndx = (Elf64_Section)final_index(draft, index);
    return symbol;
}

static void write_old_symbols(SymbolWriter *writer, const SymbolTable *table, bool locals)
{
    for (uint32_t i = 1; i < table->count; i++) {
        if (is_local(&table->items[i]) != locals)
            continue;
        Elf64_Sym symbol = symbol_in_output(writer->draft, table->items[i]);
        write_bytes(&writer->symbols, &symbol, sizeof symbol);
    }
}

static Elf64_Word write_name(Buffer *names, const OverlaySymbol *copy)
{
    char unnamed[sizeof UNNAMED_FUNCTION_FORMAT + 2 * sizeof copy->origin];
    const char *name = copy->name;
    if (!name || !name[0]) {
        snprintf(unnamed, sizeof unnamed, UNNAMED_FUNCTION_FORMAT,
                 (unsigned long long)copy->origin);
        name = unnamed;
    }
    size_t offset = names->size;
    write_bytes(names, name, strlen(name));
    write_string(names, copy->is_cold ? ".cold" : "");
    return (Elf64_Word)offset;
}

static void write_copies(SymbolWriter *writer)
{
    /* A local symbol belongs to the last file symbol before it; one with no name ends that. */
    Elf64_Sym no_file = {.st_info = ELF64_ST_INFO(STB_LOCAL, STT_FILE), .st_shndx = SHN_ABS};
    write_bytes(&writer->symbols, &no_file, sizeof no_file);

    const Draft *draft = writer->draft;
    VEC_EACH (copy, &draft->overlay->symbols) {
        Elf64_Sym symbol = {.st_name = write_name(&writer->names, copy),
                            .st_info = ELF64_ST_INFO(STB_LOCAL, STT_FUNC),
                            .st_shndx = (Elf64_Section)final_index(draft, draft->text_section),
                            .st_value = copy->address,
                            .st_size = copy->size};
        write_bytes(&writer->symbols, &symbol, sizeof symbol);
    }
}

static uint32_t find_or_add_table(Draft *draft)
{
    for (uint32_t i = 0; i < draft->sections.count; i++)
        if (draft->sections.items[i].header.sh_type == SHT_SYMTAB &&
            !is_loaded(&draft->sections.items[i]))
            return i;
    Elf64_Shdr header = {
        .sh_type = SHT_SYMTAB, .sh_addralign = sizeof(Elf64_Addr), .sh_entsize = sizeof(Elf64_Sym)};
    return add_section(draft, ".symtab", header, (Bytes){0});
}

/* The old section serves unless it holds other names too. */
static uint32_t find_or_add_names(Draft *draft, uint32_t old)
{
    if (old && old < draft->old_section_count && old != draft->module->section_names &&
        !is_loaded(&draft->sections.items[old]))
        return old;
    return add_section(draft, ".strtab", (Elf64_Shdr){.sh_type = SHT_STRTAB, .sh_addralign = 1},
                       (Bytes){0});
}

void add_symbol_table(Draft *draft)
{
    const Module *module = draft->module;
    if (module->symbols.count == 0 && draft->overlay->symbols.count == 0)
        return;
    const SymbolTable *old = module->symbols.count ? &module->symbols : &module->dynamic_symbols;
    SymbolWriter writer = {.draft = draft};
    write_bytes(&writer.names, old->strings.data, old->strings.size);
    write_byte(&writer.names, 0);
    write_bytes(&writer.symbols, &(Elf64_Sym){0}, sizeof(Elf64_Sym));
    write_old_symbols(&writer, old, true);
    write_copies(&writer);
    size_t local_count = writer.symbols.size / sizeof(Elf64_Sym);
    write_old_symbols(&writer, old, false);

    uint32_t table = find_or_add_table(draft);
    uint32_t names = find_or_add_names(draft, draft->sections.items[table].header.sh_link);
    Section *sections = draft->sections.items;
    sections[table].header.sh_link = names;
    sections[table].header.sh_info = (Elf64_Word)local_count;
    replace_contents(&sections[table], buffer_finish(&writer.symbols, &draft->arena));
    replace_contents(&sections[names], buffer_finish(&writer.names, &draft->arena));
}
