/* headers.c - checks the file header, the sections and the segments, and finds the code. */
#include <string.h>
#include <unistd.h>

#include "base/prefixes.h"
#include "elf/load.h"
#include "elf/size_limit.h"

enum {
    TABLE_ALIGNMENT = 8,
    MAX_SEGMENTS = 65536 / sizeof(Elf64_Phdr), /* Linux starts no program with more */
};

#define ADDRESS_LIMIT (UINT64_C(1) << 47)
#define IMAGE_LIMIT (UINT64_C(1) << 31) /* the reach of a 32-bit displacement */

static const char *machine_name(uint16_t machine)
{
    static const struct {
        uint16_t machine;
        const char *name;
    } names[] = {
        {EM_386, "x86"},
        {EM_X86_64, "x86-64"},
        {EM_ARM, "ARM"},
        {EM_AARCH64, "AArch64"},
        {EM_RISCV, "RISC-V"},
        {EM_PPC, "PowerPC"},
        {EM_PPC64, "PowerPC"},
        {EM_S390, "IBM Z"},
        {EM_MIPS, "MIPS"},
        {EM_SPARC, "SPARC"},
        {EM_SPARCV9, "SPARC"},
        {EM_IA_64, "Itanium"},
        {EM_LOONGARCH, "LoongArch"},
        {EM_BPF, "BPF"},
        {EM_AMDGPU, "AMD GPU"},
        {EM_CUDA, "CUDA"},
    };
    for (size_t i = 0; i < COUNT(names); i++)
        if (names[i].machine == machine)
            return names[i].name;
    return NULL;
}

bool file_is_elf(int descriptor)
{
    char start[SELFMAG];
    return pread(descriptor, start, SELFMAG, 0) == SELFMAG && memcmp(start, ELFMAG, SELFMAG) == 0;
}

static bool check_format(Bytes file, Error *err)
{
    if (file.size == 0)
        return error_set(err, "is empty");
    if (bytes_start_with(file, "#!"))
        return error_set(err, "is a script, not an ELF executable or shared library");
    if (bytes_start_with(file, "!<arch>\n"))
        return error_set(err, "is a static archive, not an ELF executable or shared library");
    if (!bytes_start_with(file, ELFMAG))
        return error_set(err, "is not an ELF file");
    if (file.size < sizeof(Elf64_Ehdr))
        return error_set(err, "is cut short: it ends inside the ELF header");
    return check_elf_size(file.size, err);
}

static bool check_architecture(const Elf64_Ehdr *header, Error *err)
{
    uint8_t class = header->e_ident[EI_CLASS], order = header->e_ident[EI_DATA];
    if ((class != ELFCLASS32 && class != ELFCLASS64) ||
        (order != ELFDATA2LSB && order != ELFDATA2MSB))
        return error_set(err, "corrupt ELF header: unknown word size or byte order");

    bool big_endian = order == ELFDATA2MSB;
    uint16_t machine = big_endian ? __builtin_bswap16(header->e_machine) : header->e_machine;
    if (machine == EM_X86_64 && class == ELFCLASS64 && !big_endian)
        return true;
    const char *name = machine == EM_X86_64 && class == ELFCLASS32 ? "x32" : machine_name(machine);
    if (!name)
        return error_set(err, "is for another architecture (ELF machine %u), not x86-64", machine);
    return error_set(err, "is for another architecture (%s%s %s), not x86-64",
                     class == ELFCLASS32 ? "32-bit" : "64-bit", big_endian ? " big-endian" : "",
                     name);
}

static bool check_type(const Elf64_Ehdr *header, Error *err)
{
    switch (header->e_type) {
    case ET_EXEC:
    case ET_DYN:
        return true;
    case ET_REL:
        return error_set(err, "is a relocatable object file; link it first");
    case ET_CORE:
        return error_set(err, "is a core file, not an executable or shared library");
    default:
        return error_set(err, "is not an executable or shared library (ELF type %u)",
                         header->e_type);
    }
}

static bool in_file(const Module *module, uint64_t offset, uint64_t size)
{
    Bytes unused;
    return bytes_slice(module->file, offset, size, &unused);
}

/* tcc aligns them to four bytes only. */
static const Elf64_Shdr *section_headers(Module *module, size_t count)
{
    const void *table = module->file.data + module->header->e_shoff;
    return module->header->e_shoff % TABLE_ALIGNMENT
               ? arena_copy(&module->arena, table, count, sizeof(Elf64_Shdr))
               : table;
}

static bool find_sections(Module *module, Error *err)
{
    const Elf64_Ehdr *header = module->header;
    if (header->e_shoff == 0)
        return true;
    if (header->e_shentsize != sizeof(Elf64_Shdr) || header->e_shoff % sizeof(uint32_t) != 0)
        return error_set(err, "corrupt section headers: wrong entry size or alignment");
    if (!in_file(module, header->e_shoff, sizeof(Elf64_Shdr)))
        return error_set(err, "is cut short: the section headers lie past its end");

    /* Numbers too large for the file header are kept in section 0. */
    const Elf64_Shdr *sections = section_headers(module, 1);
    uint64_t count = header->e_shnum ? header->e_shnum : sections[0].sh_size;
    uint32_t names = header->e_shstrndx == SHN_XINDEX ? sections[0].sh_link : header->e_shstrndx;
    if (count > INT32_MAX || !in_file(module, header->e_shoff, count * sizeof(Elf64_Shdr)))
        return error_set(err, "is cut short: the section headers run past its end");
    sections = section_headers(module, count);
    if (names && (names >= count || sections[names].sh_type != SHT_STRTAB))
        return error_set(err, "corrupt section headers: section %u does not hold names", names);
    module->sections.items = sections;
    module->sections.count = (uint32_t)count;
    module->section_names = names;
    return true;
}

static bool check_sections(const Module *module, Error *err)
{
    for (uint32_t i = 0; i < module->sections.count; i++) {
        const Elf64_Shdr *section = &module->sections.items[i];
        bool has_bytes = section->sh_type != SHT_NULL && section->sh_type != SHT_NOBITS;
        if (has_bytes && !in_file(module, section->sh_offset, section->sh_size))
            return error_set(err, "is cut short or corrupt: section %u runs past its end", i);
        if (section->sh_addralign & (section->sh_addralign - 1))
            return error_set(err, "corrupt section headers: section %u has a wrong alignment", i);
    }
    if (!module->section_names)
        return true;

    Bytes names = module_section_bytes(module, &module->sections.items[module->section_names]);
    if (names.size == 0 || names.data[names.size - 1] != '\0')
        return error_set(err, "corrupt section headers: the names have no end");
    for (uint32_t i = 0; i < module->sections.count; i++)
        if (module->sections.items[i].sh_name >= names.size)
            return error_set(err, "corrupt section headers: section %u has no valid name", i);
    return true;
}

/* Such a file keeps the program's section headers and notes, and drops all else that is loaded. */
static bool check_not_debug_file(const Module *module, Error *err)
{
    bool dropped = false;
    VEC_EACH (section, &module->sections) {
        if (!(section->sh_flags & SHF_ALLOC) || section->sh_type == SHT_NOTE)
            continue;
        if (section->sh_type != SHT_NOBITS)
            return true;
        dropped = true;
    }
    return !dropped || error_set(err, "is a separate debug-information file, which has no code");
}

static bool add_load(Module *module, const Elf64_Phdr *segment, Error *err)
{
    if (segment->p_filesz > segment->p_memsz)
        return error_set(err, "is larger in the file than in memory");
    if (segment->p_memsz == 0)
        return true;
    if (segment->p_vaddr > ADDRESS_LIMIT || segment->p_memsz > ADDRESS_LIMIT - segment->p_vaddr)
        return error_set(err, "lies outside the address space of a process");
    if (segment->p_filesz && (segment->p_vaddr - segment->p_offset) % PAGE_BYTES != 0)
        return error_set(err, "has an address and a file offset that disagree");
    if ((segment->p_align & (segment->p_align - 1)) || segment->p_align > IMAGE_LIMIT)
        return error_set(err, "has a wrong alignment");
    if (segment->p_vaddr < module->image.end)
        return error_set(err, "overlaps another or is out of order");

    if (module->loads.count == 0)
        module->image.start = segment->p_vaddr;
    module->image.end = segment->p_vaddr + segment->p_memsz;
    vec_push(&module->arena, &module->loads, *segment);
    return true;
}

static bool find_segments(Module *module, Error *err)
{
    const Elf64_Ehdr *header = module->header;
    if (header->e_phnum == 0 || header->e_phnum > MAX_SEGMENTS)
        return error_set(err, "corrupt program headers: there are %u of them", header->e_phnum);
    if (header->e_phentsize != sizeof(Elf64_Phdr) || header->e_phoff % TABLE_ALIGNMENT != 0)
        return error_set(err, "corrupt program headers: wrong entry size or alignment");
    if (!in_file(module, header->e_phoff, header->e_phnum * sizeof(Elf64_Phdr)))
        return error_set(err, "is cut short: the program headers run past its end");
    module->segments.items = (const Elf64_Phdr *)(module->file.data + header->e_phoff);
    module->segments.count = header->e_phnum;
    return true;
}

static bool check_segments(Module *module, Error *err)
{
    for (uint32_t i = 0; i < module->segments.count; i++) {
        const Elf64_Phdr *segment = &module->segments.items[i];
        if (segment->p_filesz && !in_file(module, segment->p_offset, segment->p_filesz))
            return error_set(err, "is cut short or corrupt: segment %u runs past its end", i);
        if (segment->p_type == PT_LOAD && !add_load(module, segment, err))
            return error_wrap(err, "corrupt program headers: segment %u", i);
    }
    if (module->loads.count == 0)
        return error_set(err, "corrupt program headers: nothing is loaded");
    if (module->image.end - module->image.start >= IMAGE_LIMIT)
        return error_set(err, "is too large: its segments span 2 GB or more");
    return true;
}

static bool is_in_executable_segment(const Module *module, const Elf64_Shdr *section)
{
    VEC_EACH (segment, &module->loads) {
        uint64_t offset = section->sh_addr - segment->p_vaddr;
        if (offset < segment->p_filesz)
            return (segment->p_flags & PF_X) && section->sh_size <= segment->p_filesz - offset &&
                   section->sh_offset == segment->p_offset + offset;
    }
    return false;
}

static bool is_plt_name(const char *name)
{
    return strcmp(name, ".plt") == 0 || strcmp(name, ".iplt") == 0 || starts_with(name, ".plt.");
}

static bool find_code_sections(Module *module, Error *err)
{
    for (uint32_t i = 0; i < module->sections.count; i++) {
        const Elf64_Shdr *section = &module->sections.items[i];
        if (!(section->sh_flags & SHF_ALLOC) || !(section->sh_flags & SHF_EXECINSTR) ||
            module_section_bytes(module, section).size == 0)
            continue;
        if (!is_in_executable_segment(module, section))
            return error_set(err,
                             "corrupt section headers: no segment loads the code of section %u", i);
        AddressRange range = {section->sh_addr, section->sh_addr + section->sh_size};
        vec_push(&module->arena, &module->code, range);
        if (is_plt_name(module_section_name(module, section)))
            vec_push(&module->arena, &module->plt, range);
    }
    vec_sort_by_address(&module->code);
    vec_sort_by_address(&module->plt);
    for (uint32_t i = 1; i < module->code.count; i++)
        if (module->code.items[i].start < module->code.items[i - 1].end)
            return error_set(err, "corrupt section headers: two sections of code overlap");
    return true;
}

static bool find_code(Module *module, Error *err)
{
    if (!find_code_sections(module, err))
        return false;
    if (module->code.count > 0)
        return true;
    VEC_EACH (segment, &module->loads)
        if ((segment->p_flags & PF_X) && segment->p_filesz > 0)
            vec_push(&module->arena, &module->code,
                     (AddressRange){segment->p_vaddr, segment->p_vaddr + segment->p_filesz});
    return true;
}

bool load_headers(Module *module, Error *err)
{
    if (!check_format(module->file, err))
        return false;
    module->header = (const Elf64_Ehdr *)module->file.data;
    module->position_independent = module->header->e_type == ET_DYN;

    /* Sections come first because the segments of a debug-information file may look cut short. */
    return check_architecture(module->header, err) && check_type(module->header, err) &&
           find_sections(module, err) && check_sections(module, err) &&
           check_not_debug_file(module, err) && find_segments(module, err) &&
           check_segments(module, err) && find_code(module, err);
}
