/* symbols.c - finds and checks the two symbol tables, and lists the functions in them. */
#include <string.h>

#include "elf/hash_tables.h"
#include "elf/load.h"

enum { LONGEST_COMPARED_NAME = 1024 };

static const Elf64_Shdr *section_of_type(const Module *module, uint32_t type)
{
    for (uint32_t i = 0; i < module->sections.count; i++)
        if (module->sections.items[i].sh_type == type)
            return &module->sections.items[i];
    return NULL;
}

static bool make_table(Bytes symbols, Bytes strings, SymbolTable *table, Error *err)
{
    *table = (SymbolTable){(const Elf64_Sym *)symbols.data,
                           (uint32_t)(symbols.size / sizeof(Elf64_Sym)), strings};
    if (strings.size > 0 && strings.data[strings.size - 1] != '\0')
        return error_set(err, "its names have no end");
    for (uint32_t i = 0; i < table->count; i++)
        if (table->items[i].st_name >= strings.size)
            return error_set(err, "symbol %u has no valid name", i);
    return true;
}

static bool find_full_table(Module *module, Error *err)
{
    const Elf64_Shdr *section = section_of_type(module, SHT_SYMTAB);
    if (!section)
        return true;
    if (section->sh_entsize != sizeof(Elf64_Sym) || section->sh_size % sizeof(Elf64_Sym) != 0 ||
        section->sh_size > INT32_MAX || section->sh_offset % _Alignof(Elf64_Sym) != 0)
        return error_set(err, "wrong size or alignment");
    if (section->sh_info > section->sh_size / sizeof(Elf64_Sym))
        return error_set(err, "it has more local symbols than symbols");
    if (section->sh_link >= module->sections.count ||
        module->sections.items[section->sh_link].sh_type != SHT_STRTAB)
        return error_set(err, "section %u does not hold names", section->sh_link);
    Bytes strings = module_section_bytes(module, &module->sections.items[section->sh_link]);
    return make_table(module_section_bytes(module, section), strings, &module->symbols, err);
}

/* No dynamic tag gives the number. */
static bool count_dynamic_symbols(const Module *module, uint64_t *count)
{
    const Elf64_Shdr *section = section_of_type(module, SHT_DYNSYM);
    if (section && section->sh_addr == module_dynamic_value(module, DT_SYMTAB)) {
        *count = section->sh_size / sizeof(Elf64_Sym);
        return true;
    }
    HashTable hash;
    if (!hash_table_read(module, module_dynamic_tag(module, DT_HASH) ? DT_HASH : DT_GNU_HASH,
                         &hash))
        return false;
    /* Where nothing is exported, GNU ld writes a hash table that does not count the imports. */
    uint64_t used = symbols_used_by_relocations(module);
    *count = MAX(hash.symbol_count, used);
    return true;
}

static bool find_dynamic_table(Module *module, Error *err)
{
    if (!module_dynamic_tag(module, DT_SYMTAB))
        return true;
    uint64_t count;
    if (!count_dynamic_symbols(module, &count))
        return error_set(err, "its hash table lies outside the file");
    Bytes symbols, strings;
    if (!loaded_table(module, module_dynamic_value(module, DT_SYMTAB), count * sizeof(Elf64_Sym),
                      sizeof(Elf64_Sym), &symbols))
        return error_set(err, "it is misaligned or lies outside the file");
    if (!bytes_slice(module_bytes_at(module, module_dynamic_value(module, DT_STRTAB)), 0,
                     module_dynamic_value(module, DT_STRSZ), &strings))
        return error_set(err, "its names lie outside the file");
    return make_table(symbols, strings, &module->dynamic_symbols, err);
}

static void add_functions(Module *module, const SymbolTable *table, bool exported)
{
    for (uint32_t i = 0; i < table->count; i++) {
        const Elf64_Sym *symbol = &table->items[i];
        unsigned type = ELF64_ST_TYPE(symbol->st_info);
        if ((type != STT_FUNC && type != STT_GNU_IFUNC) || symbol->st_shndx == SHN_UNDEF)
            continue;
        const AddressRange *code = code_around(module, symbol->st_value);
        if (code)
            module->functions.items[module->functions.count++] =
                (Symbol){symbol->st_value, MIN(symbol->st_size, code->end - symbol->st_value),
                         symbol_name(table, symbol), exported};
    }
}

/* An exported name survives `strip`. After that the plainest wins: malloc over __libc_malloc. */
static bool has_better_name(const Symbol *candidate, const Symbol *best)
{
    if (!candidate->name[0] || !best->name[0])
        return candidate->name[0];
    if (candidate->exported != best->exported)
        return candidate->exported;
    if ((candidate->name[0] == '_') != (best->name[0] == '_'))
        return best->name[0] == '_';
    size_t length = strnlen(candidate->name, LONGEST_COMPARED_NAME);
    size_t best_length = strnlen(best->name, LONGEST_COMPARED_NAME);
    if (length != best_length)
        return length < best_length;
    return strncmp(candidate->name, best->name, length) < 0;
}

static void merge_aliases(Module *module)
{
    Symbol *functions = module->functions.items;
    uint32_t kept = 0;
    for (uint32_t i = 0; i < module->functions.count; i++) {
        if (kept == 0 || functions[kept - 1].address != functions[i].address) {
            functions[kept++] = functions[i];
            continue;
        }
        Symbol *best = &functions[kept - 1];
        if (has_better_name(&functions[i], best))
            best->name = functions[i].name;
        best->size = MAX(best->size, functions[i].size);
        best->exported |= functions[i].exported;
    }
    module->functions.count = kept;
}

bool load_symbols(Module *module, Error *err)
{
    if (!find_full_table(module, err))
        return error_wrap(err, "corrupt symbol table");
    if (!find_dynamic_table(module, err))
        return error_wrap(err, "corrupt dynamic symbol table");

    module->functions.capacity = module->symbols.count + module->dynamic_symbols.count;
    module->functions.items =
        arena_reserve(&module->arena, module->functions.capacity, sizeof(Symbol));
    add_functions(module, &module->dynamic_symbols, true);
    add_functions(module, &module->symbols, false);
    vec_sort_by_address(&module->functions);
    merge_aliases(module);
    return true;
}
