/* pointers.c - changes the module's fields and dynamic symbols that are to lead to copies. */
#include <string.h>

#include "install/draft.h"

const NewAddress *new_address_of(const Overlay *overlay, uint64_t origin)
{
    uint32_t index = vec_count_below(&overlay->addresses, origin);
    return index < overlay->addresses.count && overlay->addresses.items[index].origin == origin
               ? &overlay->addresses.items[index]
               : NULL;
}

/* One of the loader's tables that has moved, and is written from `bytes`. */
typedef struct {
    AddressRange old;
    uint8_t *bytes;
} MovedTable;

typedef struct {
    Draft *draft;
    VEC(MovedTable) tables;
} Changer;

static void open_moved_tables(Changer *changer)
{
    Draft *draft = changer->draft;
    for (uint32_t i = 0; i < draft->old_section_count; i++) {
        Section *section = &draft->sections.items[i];
        uint32_t type = section->header.sh_type;
        if (!section->is_fresh || !is_loaded(section) || (type != SHT_RELA && type != SHT_DYNSYM))
            continue;
        /* The dynamic symbols have grown, past their old end. */
        uint64_t size = MIN(section->bytes.size, draft->module->sections.items[i].sh_size);
        uint8_t *bytes = arena_copy(&draft->arena, section->bytes.data, section->bytes.size, 1);
        section->bytes.data = bytes;
        vec_push(&draft->arena, &changer->tables,
                 (MovedTable){{section->old_address, section->old_address + size}, bytes});
    }
}

static void change_bytes(Changer *changer, uint64_t address, const void *bytes, size_t size)
{
    VEC_EACH (table, &changer->tables)
        if (address >= table->old.start && address + size <= table->old.end) {
            memcpy(table->bytes + (address - table->old.start), bytes, size);
            return;
        }
    Draft *draft = changer->draft;
    put_at_address(draft, address, (Bytes){arena_copy(&draft->arena, bytes, size, 1), size});
}

static void change_dynamic_symbols(Changer *changer)
{
    const Draft *draft = changer->draft;
    const SymbolTable *table = &draft->module->dynamic_symbols;
    uint64_t address = module_dynamic_value(draft->module, DT_SYMTAB);
    for (uint32_t i = 0; i < table->count; i++) {
        Elf64_Sym symbol = table->items[i];
        const NewAddress *copy = new_address_of(draft->overlay, symbol.st_value);
        if (!copy)
            continue;
        symbol.st_shndx = (Elf64_Section)final_index(draft, draft->text_section);
        symbol.st_value = copy->address;
        symbol.st_size = copy->size;
        change_bytes(changer, address + i * sizeof symbol, &symbol, sizeof symbol);
    }
}

void change_function_pointers(Draft *draft)
{
    if (draft->overlay->addresses.count == 0)
        return;
    Changer changer = {.draft = draft};
    open_moved_tables(&changer);
    VEC_EACH (field, &draft->overlay->fields)
        change_bytes(&changer, field->address, &field->value, field->size);
    change_dynamic_symbols(&changer);
}
