/* relocations.c - lists the words that the loader, or a static program's start-up code, writes. */
#include <inttypes.h>

#include "elf/load.h"

enum { WORD_BYTES = sizeof(uint64_t), WORDS_PER_BITMAP = 63 };

typedef struct {
    Bytes general, plt; /* RELA */
    Bytes packed;       /* RELR */
} RelocationTables;

static bool section_table(const Module *module, const char *name, Bytes *table)
{
    const Elf64_Shdr *section = module_section(module, name);
    if (!section || section->sh_type != SHT_RELA || !(section->sh_flags & SHF_ALLOC))
        return true;
    return loaded_table(module, section->sh_addr, section->sh_size, sizeof(Elf64_Rela), table);
}

static bool find_tables(const Module *module, RelocationTables *tables)
{
    *tables = (RelocationTables){0};
    if (module->dynamic.count == 0) /* each linker has its own name for the IRELATIVE table */
        return section_table(module, ".rela.dyn", &tables->general) &&
               section_table(module,
                             module_section(module, ".rela.iplt") ? ".rela.iplt" : ".rela.plt",
                             &tables->plt);
    return dynamic_table(module, DT_RELA, DT_RELASZ, sizeof(Elf64_Rela), &tables->general) &&
           dynamic_table(module, DT_JMPREL, DT_PLTRELSZ, sizeof(Elf64_Rela), &tables->plt) &&
           dynamic_table(module, DT_RELR, DT_RELRSZ, WORD_BYTES, &tables->packed);
}

static uint64_t symbols_used_by(Bytes table)
{
    const Elf64_Rela *entries = (const Elf64_Rela *)table.data;
    uint64_t count = 0;
    for (size_t i = 0; i < table.size / sizeof *entries; i++)
        count = MAX(count, ELF64_R_SYM(entries[i].r_info) + 1);
    return count;
}

uint64_t symbols_used_by_relocations(const Module *module)
{
    RelocationTables tables;
    if (!find_tables(module, &tables))
        return 0; /* load_relocations reports it */
    uint64_t general = symbols_used_by(tables.general), plt = symbols_used_by(tables.plt);
    return MAX(general, plt);
}

static RelocationKind kind_of(uint32_t type)
{
    switch (type) {
    case R_X86_64_RELATIVE:
        return RELOCATION_RELATIVE;
    case R_X86_64_IRELATIVE:
        return RELOCATION_IFUNC;
    case R_X86_64_JUMP_SLOT:
        return RELOCATION_PLT_SLOT;
    case R_X86_64_GLOB_DAT:
        return RELOCATION_GOT_SLOT;
    default:
        return RELOCATION_OTHER;
    }
}

/* The value of an IFUNC symbol is its resolver, which is not what the word will hold. */
static bool has_address_here(const Elf64_Sym *symbol)
{
    unsigned type = ELF64_ST_TYPE(symbol->st_info);
    return symbol->st_shndx != SHN_UNDEF && symbol->st_shndx != SHN_ABS && type != STT_TLS &&
           type != STT_GNU_IFUNC;
}

static bool add_entry(Module *module, const Elf64_Rela *entry, Error *err)
{
    Relocation relocation = {entry->r_offset, 0, NULL, kind_of(ELF64_R_TYPE(entry->r_info))};
    uint32_t index = ELF64_R_SYM(entry->r_info);
    if (!range_contains(module->image, entry->r_offset))
        return error_set(err, "0x%" PRIx64 " lies outside the module", entry->r_offset);

    if (relocation.kind == RELOCATION_RELATIVE || relocation.kind == RELOCATION_IFUNC) {
        relocation.value = (uint64_t)entry->r_addend;
    } else if (index != STN_UNDEF) {
        if (index >= module->dynamic_symbols.count)
            return error_set(err, "symbol %u does not exist", index);
        const Elf64_Sym *symbol = &module->dynamic_symbols.items[index];
        relocation.symbol = symbol_name(&module->dynamic_symbols, symbol);
        if (has_address_here(symbol))
            relocation.value = symbol->st_value + (uint64_t)entry->r_addend;
    } else {
        relocation.kind = RELOCATION_OTHER; /* a slot always has a symbol */
    }
    vec_push(&module->arena, &module->relocations, relocation);
    return true;
}

static bool add_table(Module *module, Bytes table, Error *err)
{
    const Elf64_Rela *entries = (const Elf64_Rela *)table.data;
    for (size_t i = 0; i < table.size / sizeof *entries; i++)
        if (ELF64_R_TYPE(entries[i].r_info) != R_X86_64_NONE &&
            !add_entry(module, &entries[i], err))
            return false;
    return true;
}

static bool add_packed_word(Module *module, uint64_t address, Error *err)
{
    Reader reader = reader_over(module_bytes_at(module, address));
    uint64_t value = read_unsigned(&reader, WORD_BYTES);
    if (reader.failed)
        return error_set(err, "0x%" PRIx64 " lies outside the file", address);
    if (module->relocations.count >= module->file.size / WORD_BYTES)
        return error_set(err, "there are more of them than words in the file");
    vec_push(&module->arena, &module->relocations,
             (Relocation){address, value, NULL, RELOCATION_RELATIVE});
    return true;
}

/* An even entry is an address. An odd one is a bitmap of the words that follow. */
static bool add_packed_table(Module *module, Bytes table, Error *err)
{
    uint64_t next = 0;
    for (Reader reader = reader_over(table); reader_remaining(&reader);) {
        uint64_t entry = read_unsigned(&reader, WORD_BYTES);
        bool is_bitmap = entry & 1;
        uint64_t first = is_bitmap ? next : entry;
        for (uint64_t bits = is_bitmap ? entry >> 1 : 1; bits; bits &= bits - 1)
            if (!add_packed_word(module, first + (uint64_t)__builtin_ctzll(bits) * WORD_BYTES, err))
                return false;
        next = first + (uint64_t)(is_bitmap ? WORDS_PER_BITMAP : 1) * WORD_BYTES;
    }
    return true;
}

/* DT_RELASZ may cover the PLT's table too. The last write to a word is the one that counts. */
static void drop_repeats(Module *module)
{
    Relocation *relocations = module->relocations.items;
    uint32_t kept = 0;
    for (uint32_t i = 0; i < module->relocations.count; i++) {
        if (kept > 0 && relocations[kept - 1].address == relocations[i].address)
            kept--;
        relocations[kept++] = relocations[i];
    }
    module->relocations.count = kept;
}

bool load_relocations(Module *module, Error *err)
{
    if (module_dynamic_value(module, DT_RELSZ) != 0 ||
        module_dynamic_value(module, DT_PLTREL) == DT_REL)
        return error_set(err, "has relocations in the REL format, which x86-64 does not use");
    RelocationTables tables;
    if (!find_tables(module, &tables))
        return error_set(err, "corrupt relocations: a table is misaligned or outside the file");

    module->relocations.capacity = (tables.general.size + tables.plt.size) / sizeof(Elf64_Rela);
    module->relocations.items =
        arena_reserve(&module->arena, module->relocations.capacity, sizeof(Relocation));
    if (!add_packed_table(module, tables.packed, err) || !add_table(module, tables.general, err) ||
        !add_table(module, tables.plt, err))
        return error_wrap(err, "corrupt relocations");
    vec_sort_by_address(&module->relocations);
    drop_repeats(module);
    return true;
}
