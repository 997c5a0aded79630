#include "code/constant_data.h"

#include "base/prefixes.h"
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

static bool is_system_library(const char *name)
{
    static const char *const starts[] = {"ld-linux-x86-64.so.", "libc.so.",     "libdl.so.",
                                         "libgcc_s.so.",        "libm.so.",     "libpthread.so.",
                                         "librt.so.",           "libstdc++.so."};
    for (size_t i = 0; i < COUNT(starts); i++)
        if (starts_with(name, starts[i]))
            return true;
    return false;
}

static bool may_meet_foreign_code(const Module *module)
{
    Bytes names = module->dynamic_symbols.strings;
    VEC_EACH (entry, &module->dynamic)
        if (entry->d_tag == DT_NEEDED &&
            (entry->d_un.d_val >= names.size ||
             !is_system_library((const char *)names.data + entry->d_un.d_val)))
            return true;
    return module_serves_as_library(module);
}

static bool may_change_protection(const Program *program)
{
    static const char *const names[] = {"mprotect", "__mprotect", "pkey_mprotect", "syscall",
                                        "mmap",     "mmap64",     "mremap",        "dlopen",
                                        "dlmopen",  "dlsym",      "dlvsym"};
    for (size_t i = 0; i < COUNT(names); i++)
        if (module_has_dynamic_symbol(program->module, names[i]))
            return true;
    return may_meet_foreign_code(program->module) || makes_system_calls(program);
}

/* A process's memory file takes writes to any of its pages. */
static bool names_memory_file(Bytes data)
{
    static const char name[] = "/mem";
    return memmem(data.data, data.size, name, sizeof name);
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
                 !is_relocated(module, range) && !may_change_protection(program) &&
                 !names_memory_file(module_section_bytes(module, section));
    return stays ? range : (AddressRange){0};
}
