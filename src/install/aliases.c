/* aliases.c - dynamic symbols for the copies of exported functions, so that dladdr names a return
 * address in a copy as it named the original.
 *
 * dladdr visits every symbol that the hash table counts, whereas a lookup goes by the name's hash.
 * So the aliases come last, are in no chain of the classic table, and lengthen the last chain of
 * the GNU table with hashes that are not their names'. No lookup can find them. Linkers go by the
 * section headers, which leave them out. */
#include <string.h>

#include "base/map.h"
#include "elf/hash_tables.h"
#include "install/draft.h"

enum { CHAIN_END = 1, GNU_HASH_START = 5381, GNU_HASH_FACTOR = 33 };

typedef struct {
    uint32_t original; /* index of its dynamic symbol */
    const OverlaySymbol *copy;
} Alias;

typedef VEC(Alias) AliasVec;

static bool names_exported_code(const Elf64_Sym *symbol)
{
    unsigned type = ELF64_ST_TYPE(symbol->st_info);
    return (type == STT_FUNC || type == STT_GNU_IFUNC || type == STT_NOTYPE) &&
           ELF64_ST_BIND(symbol->st_info) != STB_LOCAL && symbol->st_shndx != SHN_UNDEF &&
           symbol->st_shndx != SHN_ABS && symbol->st_size > 0;
}

static AliasVec find_aliases(Draft *draft)
{
    /* Of several names for one address, dladdr gives the first. */
    const SymbolTable *table = &draft->module->dynamic_symbols;
    IndexMap symbol_at = {0};
    for (uint32_t i = table->count; i-- > 0;)
        if (names_exported_code(&table->items[i]))
            map_put(&draft->arena, &symbol_at, table->items[i].st_value, i);

    AliasVec aliases = {0};
    VEC_EACH (copy, &draft->overlay->symbols) {
        uint32_t original = copy->origin ? map_get(&symbol_at, copy->origin) : NO_INDEX;
        if (original != NO_INDEX)
            vec_push(&draft->arena, &aliases, (Alias){original, copy});
    }
    return aliases;
}

/* Gives the section room for `extra` zero bytes after its first `size`, and returns all of it. */
static uint8_t *extend(Draft *draft, Section *section, size_t size, size_t extra)
{
    uint8_t *bytes = arena_zeroed(&draft->arena, size + extra, 1);
    memcpy(bytes, section->bytes.data, size);
    replace_contents(section, (Bytes){bytes, size + extra});
    return bytes;
}

static void extend_symbols(Draft *draft, Section *section, const AliasVec *aliases)
{
    uint32_t count = draft->module->dynamic_symbols.count;
    Elf64_Sym *symbols = (Elf64_Sym *)extend(draft, section, count * sizeof *symbols,
                                             aliases->count * sizeof *symbols);
    VEC_EACH (alias, aliases) {
        Elf64_Sym symbol = symbols[alias->original];
        symbol.st_info = ELF64_ST_INFO(ELF64_ST_BIND(symbol.st_info), STT_FUNC);
        /* Where the symbol itself moves to the copy, its alias names the original code. */
        if (alias->copy->is_cold || !new_address_of(draft->overlay, symbol.st_value)) {
            symbol.st_shndx = (Elf64_Section)final_index(draft, draft->text_section);
            symbol.st_value = alias->copy->address;
            symbol.st_size = alias->copy->size;
        }
        symbols[count++] = symbol;
    }
}

static void extend_versions(Draft *draft, Section *section, const AliasVec *aliases)
{
    uint32_t count = draft->module->dynamic_symbols.count;
    Elf64_Versym *versions = (Elf64_Versym *)extend(draft, section, count * sizeof *versions,
                                                    aliases->count * sizeof *versions);
    VEC_EACH (alias, aliases)
        versions[count++] = versions[alias->original];
}

static void extend_classic_hash(Draft *draft, Section *section, size_t size, uint32_t count)
{
    uint32_t *words = (uint32_t *)extend(draft, section, size, count * sizeof *words);
    words[1] += count; /* the number of symbols */
}

static uint32_t gnu_hash(const char *name)
{
    uint32_t hash = GNU_HASH_START;
    for (; *name; name++)
        hash = hash * GNU_HASH_FACTOR + (uint8_t)*name;
    return hash;
}

static void extend_gnu_hash(Draft *draft, Section *section, size_t size, const AliasVec *aliases)
{
    const SymbolTable *table = &draft->module->dynamic_symbols;
    uint32_t *last =
        (uint32_t *)(extend(draft, section, size, aliases->count * sizeof *last) + size) - 1;
    VEC_EACH (alias, aliases) {
        *last++ &= ~(uint32_t)CHAIN_END;
        *last = ~gnu_hash(symbol_name(table, &table->items[alias->original])) | CHAIN_END;
    }
}

/* Whether the table is absent, or else is a section of at least `size` bytes. */
static bool can_extend(Draft *draft, int64_t tag, size_t size)
{
    const Section *section = loader_table_section(draft, tag);
    return section ? section->bytes.size >= size : !module_dynamic_tag(draft->module, tag);
}

static bool can_extend_hash(Draft *draft, int64_t tag, HashTable *table)
{
    return hash_table_read(draft->module, tag, table) &&
           (!table->bytes.size || table->symbol_count == draft->module->dynamic_symbols.count) &&
           can_extend(draft, tag, table->bytes.size);
}

void add_dynamic_aliases(Draft *draft)
{
    AliasVec aliases = find_aliases(draft);
    uint32_t count = draft->module->dynamic_symbols.count;
    HashTable classic, gnu;
    if (aliases.count == 0 || !can_extend(draft, DT_SYMTAB, count * sizeof(Elf64_Sym)) ||
        !can_extend(draft, DT_VERSYM, count * sizeof(Elf64_Versym)) ||
        !can_extend_hash(draft, DT_HASH, &classic) || !can_extend_hash(draft, DT_GNU_HASH, &gnu))
        return;

    draft->alias_count = aliases.count;
    extend_symbols(draft, loader_table_section(draft, DT_SYMTAB), &aliases);
    Section *versions = loader_table_section(draft, DT_VERSYM);
    if (versions)
        extend_versions(draft, versions, &aliases);
    if (classic.bytes.size)
        extend_classic_hash(draft, loader_table_section(draft, DT_HASH), classic.bytes.size,
                            aliases.count);
    if (gnu.bytes.size)
        extend_gnu_hash(draft, loader_table_section(draft, DT_GNU_HASH), gnu.bytes.size, &aliases);
}

/* The rest is a section too, or strip would drop it. */
static void split_off(Draft *draft, int64_t tag, size_t entry_size, const char *name)
{
    Section *table = loader_table_section(draft, tag);
    uint64_t size = draft->alias_count * entry_size;
    if (!table || !size)
        return;
    table->header.sh_size -= size;
    add_placed_section(draft, name,
                       (Elf64_Shdr){.sh_type = SHT_PROGBITS,
                                    .sh_flags = SHF_ALLOC,
                                    .sh_addr = table->header.sh_addr + table->header.sh_size,
                                    .sh_addralign = 1},
                       size);
}

void hide_aliases_from_linkers(Draft *draft)
{
    split_off(draft, DT_SYMTAB, sizeof(Elf64_Sym), ".hone.dynsym");
    split_off(draft, DT_VERSYM, sizeof(Elf64_Versym), ".hone.version");
}
