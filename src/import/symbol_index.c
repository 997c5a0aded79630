#include "import/symbol_index.h"

#include <string.h>
#include <xxhash.h>

#include "base/naming.h"
#include "import/lines.h"

/* A name that stands for more code than this says nothing, and would slow every search. */
enum { MAX_NAMESAKES = 256 };

typedef struct {
    uint64_t address;
    const Elf64_Sym *symbol;
    const char *name, *file;
} Entry;

typedef VEC(Entry) Entries;

NameHash hash_name(const char *name, size_t length)
{
    return XXH3_64bits(name, length) | 1;
}

static NameHash hash_string(const char *name)
{
    return hash_name(name, strlen(name));
}

static void list_table(const SymbolTable *table, Entries *entries, Arena *scratch)
{
    const char *file = NULL;
    for (const Elf64_Sym *symbol = table->items; symbol < table->items + table->count; symbol++) {
        const char *name = symbol_name(table, symbol);
        if (ELF64_ST_TYPE(symbol->st_info) == STT_FILE)
            file = *name ? name : NULL;
        else if (*name && symbol->st_shndx != SHN_UNDEF)
            vec_push(scratch, entries, (Entry){symbol->st_value, symbol, name, file});
    }
}

static Entries list_symbols(const Module *module, Arena *scratch)
{
    Entries entries = {0};
    list_table(&module->symbols, &entries, scratch);
    list_table(&module->dynamic_symbols, &entries, scratch);
    vec_sort_by_address(&entries);
    return entries;
}

static uint32_t add_code(SymbolIndex *index, const Entry *entry, uint32_t next)
{
    vec_push(index->arena, &index->codes,
             (NamedCode){entry->address, entry->symbol->st_size, next,
                         ELF64_ST_BIND(entry->symbol->st_info) == STB_LOCAL});
    return index->codes.count - 1;
}

/* Entries come by address, so only the latest of a name can be the same code. */
static void add_name(SymbolIndex *index, IndexMap *map, const char *name, const Entry *entry)
{
    NameHash hash = hash_string(name);
    uint32_t latest = map_get(map, hash);
    if (latest == NO_INDEX || index->codes.items[latest].address != entry->address)
        map_put(index->arena, map, hash, add_code(index, entry, latest));
}

static void add_local_name(SymbolIndex *index, const char *name, const Entry *entry,
                           IndexMap *counts, Arena *scratch)
{
    NameHash hash = hash_string(name);
    uint32_t before = map_get(counts, hash), number = before == NO_INDEX ? 1 : before + 1;
    map_put(scratch, counts, hash, number);
    map_put(index->arena, &index->by_local_name, hash + 2 * (uint64_t)number,
            add_code(index, entry, NO_INDEX));
}

static bool is_code(const SymbolIndex *index, const Entry *entry)
{
    return module_is_code(index->module, (AddressRange){entry->address, entry->address + 1});
}

static void add_symbols(SymbolIndex *index)
{
    Arena scratch = {0};
    IndexMap counts = {0};
    Entries entries = list_symbols(index->module, &scratch);
    index->codes.capacity = entries.count + 1;
    index->codes.items = arena_array(index->arena, NamedCode, index->codes.capacity);
    VEC_EACH (entry, &entries) {
        if (is_code(index, entry))
            add_name(index, &index->by_symbol, entry->name, entry);
        if (ELF64_ST_BIND(entry->symbol->st_info) != STB_LOCAL)
            continue;
        add_local_name(index, entry->name, entry, &counts, &scratch);
        if (entry->file)
            add_local_name(index, arena_printf(&scratch, "%s/%s", entry->name, entry->file), entry,
                           &counts, &scratch);
    }
    arena_free(&scratch);
    index->has_symbols = true;
}

static void add_demangled(SymbolIndex *index)
{
    Arena scratch = {0};
    char text[MAX_DEMANGLED_BYTES];
    Entries entries = list_symbols(index->module, &scratch);
    VEC_EACH (entry, &entries)
        for (int with_parameters = 0; with_parameters < 2; with_parameters++)
            if (is_code(index, entry) && demangle(entry->name, with_parameters, text))
                add_name(index, &index->by_demangled, text, entry);
    arena_free(&scratch);
    index->has_demangled = true;
}

static const NamedCode *code_numbered(const SymbolIndex *index, uint32_t number)
{
    return number == NO_INDEX ? NULL : &index->codes.items[number];
}

static uint32_t first_with_symbol(SymbolIndex *index, NameHash name)
{
    if (!index->has_symbols)
        add_symbols(index);
    return map_get(&index->by_symbol, name);
}

const NamedCode *symbols_first(SymbolIndex *index, NameHash name)
{
    uint32_t number = first_with_symbol(index, name);
    if (number == NO_INDEX && !index->has_demangled)
        add_demangled(index);
    const NamedCode *first =
        code_numbered(index, number != NO_INDEX ? number : map_get(&index->by_demangled, name));
    uint32_t count = 0;
    for (const NamedCode *code = first; code; code = symbols_next(index, code))
        if (++count > MAX_NAMESAKES)
            return NULL;
    return first;
}

const NamedCode *symbols_next(const SymbolIndex *index, const NamedCode *code)
{
    return code_numbered(index, code->next);
}

/* The function's usual name nearly always answers, and spares filling the index. */
bool symbols_agree(SymbolIndex *index, NameHash name, uint64_t address)
{
    char text[MAX_DEMANGLED_BYTES];
    const Symbol *usual = module_function_at(index->module, address);
    if (usual && (hash_string(usual->name) == name ||
                  (demangle(usual->name, false, text) && hash_string(text) == name)))
        return true;
    const NamedCode *code = symbols_first(index, name);
    while (code && code->address != address)
        code = symbols_next(index, code);
    return code;
}

const NamedCode *symbols_find_unique(SymbolIndex *index, const char *name)
{
    const NamedCode *first = code_numbered(index, first_with_symbol(index, hash_string(name)));
    for (const NamedCode *code = first; code; code = symbols_next(index, code))
        if (!code->is_local)
            return code;
    char *slash = strrchr(name, '/'), *digits = slash ? slash + 1 : NULL;
    uint64_t number;
    if (!digits || !scan_decimal(&digits, &number) || *digits)
        return first && first->next == NO_INDEX ? first : NULL;
    NameHash hash = hash_name(name, (size_t)(slash - name));
    return code_numbered(index, map_get(&index->by_local_name, hash + 2 * number));
}
