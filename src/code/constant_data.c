#include "code/constant_data.h"

#include "x86/encode.h"

static bool makes_system_calls(const Program *program)
{
    static const uint8_t instruction[] = {0x0f, 0x05};
    VEC_EACH (range, &program->module->code) {
        const uint8_t *start = module_bytes_at(program->module, range->start).data;
        const uint8_t *end = start + (range->end - range->start);
        for (const uint8_t *at = start;
             (at = memmem(at, (size_t)(end - at), instruction, sizeof instruction)); at++)
            if (program_marks(program, range->start + (uint64_t)(at - start)) & MARK_INSTRUCTION)
                return true;
    }
    return false;
}

static bool may_change_protection(const Program *program)
{
    static const char *const names[] = {"mprotect", "__mprotect", "pkey_mprotect", "syscall"};
    for (size_t i = 0; i < COUNT(names); i++)
        if (module_has_dynamic_symbol(program->module, names[i]))
            return true;
    return makes_system_calls(program);
}

static bool is_relocated(const Module *module, AddressRange range)
{
    uint64_t first = range.start - MIN(range.start, WORD_BYTES - 1);
    return vec_count_below(&module->relocations, first) !=
           vec_count_below(&module->relocations, range.end);
}

AddressRange find_constant_data(const Program *program)
{
    const Module *module = program->module;
    const Elf64_Shdr *section = module_section(module, ".rodata");
    if (!section || (section->sh_flags & (SHF_ALLOC | SHF_WRITE | SHF_EXECINSTR)) != SHF_ALLOC)
        return (AddressRange){0};
    AddressRange range = {section->sh_addr, section->sh_addr + section->sh_size};
    bool stays = module_is_constant(module, range) &&
                 module_bytes_at(module, range.start).size >= section->sh_size &&
                 !is_relocated(module, range) && !may_change_protection(program);
    return stays ? range : (AddressRange){0};
}
