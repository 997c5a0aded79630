#include "code/function_pointers.h"

#include "code/shape_at.h"
#include "x86/encode.h"

static bool *verdict_on(const FunctionPointers *pointers, uint64_t address)
{
    const Region *entry = program_entry_at(pointers->program, address);
    return entry ? &pointers->can_change[region_number(pointers->program, entry)] : NULL;
}

void keep_address(FunctionPointers *pointers, uint64_t address)
{
    bool *can_change = verdict_on(pointers, address);
    if (can_change)
        *can_change = false;
}

void note_pointer_field(FunctionPointers *pointers, uint64_t field, uint64_t target,
                        bool is_distance)
{
    const bool *can_change = verdict_on(pointers, target);
    if (can_change && *can_change)
        vec_push(pointers->arena, &pointers->fields,
                 (PointerField){field, program_entry_at(pointers->program, target), is_distance});
}

/* Other files hold a prelinked module's addresses. */
static bool has_unread_relocations(const Module *module)
{
    static const int64_t tags[] = {0x6000000f, 0x60000011, 0x6fffe000, /* Android's packed forms */
                                   0x40000026,                         /* DT_CREL */
                                   DT_GNU_PRELINKED};
    for (size_t i = 0; i < COUNT(tags); i++)
        if (module_dynamic_tag(module, tags[i]))
            return true;
    return false;
}

/* At a fixed address, a number cannot be told from a pointer. Go has tables of offsets. */
static bool shows_its_pointers(const Module *module)
{
    return module->position_independent && !module->has_go_code && module->image.end <= INT32_MAX &&
           module_section(module, ".text") && !has_unread_relocations(module);
}

/* No-ops and a call at the start are there to be patched. A jump may be one of a table whose
 * entries are checked by their place, or may step over data for callers to read. */
static bool starts_plainly(const Program *program, Decoder *decoder, const Region *entry)
{
    const Shape *first = shape_at(program->module, decoder, entry->start);
    if (first && first->operation == OP_END_BRANCH)
        first = shape_at(program->module, decoder, entry->start + first->length);
    return first && !shape_is_padding(first) && first->flow != FLOW_JUMP && !shape_is_call(first);
}

/* The start-up code has no unwind entries, and ends so. */
static bool ends_with_jump(const Program *program, Decoder *decoder, const Region *gap)
{
    uint64_t address;
    const Shape *last = region_last_instruction(program, gap, decoder, &address);
    return last && last->flow == FLOW_JUMP && !gap->reason &&
           program_entry_at(
               program,
               shape_target(last, module_bytes_at(program->module, address).data, address));
}

/* Some linkers pad with zeros. */
static bool is_filler(const Program *program, const Region *region)
{
    static const uint8_t zeros[POINTER_ALIGNMENT - 1];
    uint64_t size = region->end - region->start;
    return region->is_padding ||
           (!region->unwind && size <= sizeof zeros &&
            memcmp(module_bytes_at(program->module, region->start).data, zeros, size) == 0);
}

/* Checks of a pointer's type read a signature in front of the function. */
static bool may_have_prefix(const Program *program, Decoder *decoder, const Region *entry)
{
    const Region *before = program_region_at(program, entry->start - 1);
    while (before && is_filler(program, before))
        before = program_region_at(program, before->start - 1);
    return before && !before->unwind && !before->is_stub &&
           !ends_with_jump(program, decoder, before);
}

/* Such as a pointer with a tag in its low bits, or one to the bytes in front. */
static bool has_reference_nearby(const Program *program, const Region *entry)
{
    uint64_t end = MIN(entry->start + POINTER_ALIGNMENT, entry->end);
    for (uint64_t address = entry->start - POINTER_ALIGNMENT; address != end; address++) {
        uint8_t marks = program_marks(program, address);
        if ((marks & MARK_READ) ||
            ((marks & (MARK_TAKEN | MARK_LOOKS_TAKEN)) && !program_entry_at(program, address)))
            return true;
    }
    return false;
}

/* A label there is for finding the function's size, or whether an address lies in it. */
static bool has_end_taken(const Program *program, const Region *entry)
{
    return (program_marks(program, entry->end) & MARK_TAKEN) &&
           !starts_known_function(program, entry->end);
}

/* A function in a section of its own was put there to be found by its place. */
static void check_functions(FunctionPointers *pointers, AddressRange text)
{
    const Program *program = pointers->program;
    Decoder decoder = {0};
    VEC_EACH (number, &program->functions) {
        const Region *entry = &program->regions.items[*number];
        pointers->can_change[*number] =
            pointers->can_change[*number] && range_contains(text, entry->start) &&
            (program_marks(program, entry->start) & MARK_TAKEN) &&
            starts_plainly(program, &decoder, entry) && !has_end_taken(program, entry) &&
            !may_have_prefix(program, &decoder, entry) && !has_reference_nearby(program, entry);
    }
    decoder_free(&decoder);
}

/* These have their addresses in fields that stay as they are. */
static void check_headers(FunctionPointers *pointers)
{
    const Module *module = pointers->program->module;
    keep_address(pointers, module->header->e_entry);
    keep_address(pointers, module_dynamic_value(module, DT_INIT));
    keep_address(pointers, module_dynamic_value(module, DT_FINI));
    VEC_EACH (entry, &pointers->program->unwind.entries)
        if (entry->personality.address && !entry->personality.indirect)
            keep_address(pointers, entry->personality.address);
}

static void check_dynamic_symbols(FunctionPointers *pointers)
{
    const SymbolTable *table = &pointers->program->module->dynamic_symbols;
    for (const Elf64_Sym *symbol = table->items; symbol < table->items + table->count; symbol++) {
        uint8_t type = ELF64_ST_TYPE(symbol->st_info);
        if (type == STT_OBJECT && symbol->st_shndx != SHN_UNDEF)
            vec_push(pointers->arena, &pointers->bases, symbol->st_value);
        if (type != STT_FUNC || symbol->st_shndx == SHN_UNDEF || symbol->st_shndx == SHN_ABS)
            keep_address(pointers, symbol->st_value);
    }
}

/* A plain reference to a symbol follows that symbol. */
static void check_symbolic(FunctionPointers *pointers, const Elf64_Rela *entry)
{
    const SymbolTable *table = &pointers->program->module->dynamic_symbols;
    uint64_t type = ELF64_R_TYPE(entry->r_info), index = ELF64_R_SYM(entry->r_info);
    uint64_t value = index && index < table->count ? table->items[index].st_value : 0;
    if (entry->r_addend ||
        (type != R_X86_64_64 && type != R_X86_64_GLOB_DAT && type != R_X86_64_JUMP_SLOT)) {
        keep_address(pointers, value);
        keep_address(pointers, value + (uint64_t)entry->r_addend);
    }
}

/* The table has been checked when the module was opened. */
static void find_addends(FunctionPointers *pointers, int64_t address_tag, int64_t size_tag)
{
    const Module *module = pointers->program->module;
    uint64_t address = module_dynamic_value(module, address_tag);
    Bytes table = module_bytes_at(module, address);
    size_t size = address ? MIN(table.size, module_dynamic_value(module, size_tag)) : 0;
    for (size_t offset = 0; offset + sizeof(Elf64_Rela) <= size; offset += sizeof(Elf64_Rela)) {
        const Elf64_Rela *entry = (const Elf64_Rela *)(table.data + offset);
        if (ELF64_R_TYPE(entry->r_info) == R_X86_64_RELATIVE)
            note_pointer_field(pointers, address + offset + offsetof(Elf64_Rela, r_addend),
                               (uint64_t)entry->r_addend, false);
        else
            check_symbolic(pointers, entry);
    }
}

/* With no padding, the label at one function's end looks like the next one's address. */
static void check_pairs(FunctionPointers *pointers)
{
    const Module *module = pointers->program->module;
    for (uint32_t i = 1; i < module->relocations.count; i++) {
        const Relocation *second = &module->relocations.items[i], *first = second - 1;
        const Region *entry = program_entry_at(pointers->program, first->value);
        if (entry && entry->end == second->value &&
            second->address == first->address + WORD_BYTES) {
            keep_address(pointers, first->value);
            keep_address(pointers, second->value);
        }
    }
}

/* RELR has its addends in the words themselves, and some linkers repeat RELA's there. */
static void find_relocated_words(FunctionPointers *pointers)
{
    const Program *program = pointers->program;
    VEC_EACH (relocation, &program->module->relocations) {
        if (relocation->kind == RELOCATION_RELATIVE || relocation->value)
            vec_push(pointers->arena, &pointers->bases, relocation->value);
        Bytes word = module_bytes_at(program->module, relocation->address);
        if (program_region_at(program, relocation->address))
            keep_address(pointers, relocation->value);
        else if (relocation->kind == RELOCATION_RELATIVE && word.size >= WORD_BYTES &&
                 (uint64_t)signed_field(word.data, WORD_BYTES) == relocation->value)
            note_pointer_field(pointers, relocation->address, relocation->value, false);
    }
}

/* Such as `etext` or `_end`. The copies lie beyond them all. */
static bool takes_bounds(const FunctionPointers *pointers, AddressRange text)
{
    const Program *program = pointers->program;
    const AddressVec *bases = &pointers->bases;
    return (addresses_contain(bases, text.end) && !starts_known_function(program, text.end)) ||
           addresses_contain(bases, program->span.end) ||
           addresses_contain(bases, program->module->image.end);
}

static bool find_all(FunctionPointers *pointers)
{
    const Elf64_Shdr *section = module_section(pointers->program->module, ".text");
    AddressRange text = {section->sh_addr, section->sh_addr + section->sh_size};
    check_functions(pointers, text);
    check_headers(pointers);
    check_dynamic_symbols(pointers);
    find_addends(pointers, DT_RELA, DT_RELASZ);
    find_addends(pointers, DT_JMPREL, DT_PLTRELSZ);
    find_relocated_words(pointers);
    check_pairs(pointers);
    find_pointers_in_code(pointers);
    addresses_sort_unique(&pointers->bases);
    if (pointers->has_layout_in_mind || takes_bounds(pointers, text))
        return false;
    find_relative_pointers(pointers);
    return true;
}

FunctionPointers find_function_pointers(const Program *program, bool *wanted, Arena *arena)
{
    FunctionPointers pointers = {.program = program, .arena = arena, .can_change = wanted};
    if (!shows_its_pointers(program->module) || !find_all(&pointers))
        memset(wanted, false, program->regions.count);
    return pointers;
}
