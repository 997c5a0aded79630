/* loader_tables.c - moves the dynamic loader's tables to the new read-only segment. */
#include "install/draft.h"

enum { TABLE_ALIGNMENT = 8 };

const LoaderTable LOADER_TABLES[LOADER_TABLE_COUNT] = {
    {".hash", SHT_HASH, sizeof(Elf64_Word), DT_HASH, 0},
    {".gnu.hash", SHT_GNU_HASH, 0, DT_GNU_HASH, 0},
    {".dynsym", SHT_DYNSYM, sizeof(Elf64_Sym), DT_SYMTAB, 0},
    {".dynstr", SHT_STRTAB, 0, DT_STRTAB, DT_STRSZ},
    {".gnu.version", SHT_GNU_versym, sizeof(Elf64_Versym), DT_VERSYM, 0},
    {".gnu.version_d", SHT_GNU_verdef, 0, DT_VERDEF, 0},
    {".gnu.version_r", SHT_GNU_verneed, 0, DT_VERNEED, 0},
    {".rela.dyn", SHT_RELA, sizeof(Elf64_Rela), DT_RELA, DT_RELASZ},
    {".rela.plt", SHT_RELA, sizeof(Elf64_Rela), DT_JMPREL, DT_PLTRELSZ},
    {".relr.dyn", SHT_RELR, sizeof(Elf64_Relr), DT_RELR, DT_RELRSZ},
};

static bool holds_table(const Module *module, const Section *section, const LoaderTable *table)
{
    if (!is_loaded(section) || section->header.sh_type != table->type || !section->bytes.size)
        return false;
    const Elf64_Dyn *address = module_dynamic_tag(module, table->address_tag);
    return address && address->d_un.d_ptr == section->old_address &&
           (!table->size_tag ||
            module_dynamic_value(module, table->size_tag) == section->bytes.size);
}

static const LoaderTable *table_in(const Module *module, const Section *section)
{
    for (size_t i = 0; i < LOADER_TABLE_COUNT; i++)
        if (holds_table(module, section, &LOADER_TABLES[i]))
            return &LOADER_TABLES[i];
    return NULL;
}

bool is_loader_table(const Draft *draft, const Section *section)
{
    return table_in(draft->module, section) != NULL;
}

Section *loader_table_section(Draft *draft, int64_t address_tag)
{
    VEC_EACH (section, &draft->sections) {
        const LoaderTable *table = table_in(draft->module, section);
        if (table && table->address_tag == address_tag)
            return section;
    }
    return NULL;
}

uint64_t place_loader_tables(Draft *draft, uint64_t address)
{
    VEC_EACH (section, &draft->sections) {
        if (!section->is_fresh || !is_loader_table(draft, section))
            continue;
        section->header.sh_addr = align_up(address, TABLE_ALIGNMENT);
        section->header.sh_addralign = MIN(section->header.sh_addralign, TABLE_ALIGNMENT);
        section->header.sh_flags &= ~(uint64_t)SHF_WRITE;
        address = section->header.sh_addr + section->bytes.size;
    }
    return address;
}

void retarget_dynamic_tags(Draft *draft)
{
    const Module *module = draft->module;
    for (size_t i = 0; i < LOADER_TABLE_COUNT; i++) {
        const Section *section = loader_table_section(draft, LOADER_TABLES[i].address_tag);
        if (!section || !section->is_fresh)
            continue;
        const Elf64_Dyn *tag = module_dynamic_tag(module, LOADER_TABLES[i].address_tag);
        Elf64_Dyn moved = {tag->d_tag, {section->header.sh_addr}};
        put_at_address(draft,
                       module_segment(module, PT_DYNAMIC)->p_vaddr +
                           (uint64_t)(tag - module->dynamic.items) * sizeof moved,
                       (Bytes){arena_copy(&draft->arena, &moved, 1, sizeof moved), sizeof moved});
    }
}
