#include <string.h>

#include "elf/notes.h"
#include "specimen.h"

static const char LIBC[] = SYSTEM_LIBRARIES "libc.so.6";

static const struct {
    const char *name, *compiler;
    bool position_independent, is_library;
} VARIANTS[] = {
    {"pie", "gcc", true, false},
    {"fixed", "gcc -no-pie -Wl,--hash-style=sysv", false, false},
    {"static", "gcc -static", false, false},
    {"static-pie", "gcc -static-pie", true, false},
    {"library", "gcc -shared -fPIC", true, true},
    {"packed", "gcc -Wl,-z,pack-relative-relocs", true, false},
    {"kept", "gcc -rdynamic -Wl,--emit-relocs", true, false},
    {"gold", "gcc -fuse-ld=gold -rdynamic", true, false},
    {"lld", "clang -fuse-ld=lld -rdynamic", true, false},
    {"lld-static", "clang -fuse-ld=lld -static", false, false},
    {"lld-separate", "clang -fuse-ld=lld -Wl,-z,separate-code", true, false},
    {"musl", "musl-gcc", true, false},
    {"musl-static", "musl-gcc -static", false, false},
};

static int build_variants(void **state)
{
    if (specimens_enter(state) != 0)
        return 1;
    for (size_t i = 0; i < COUNT(VARIANTS); i++)
        specimen_run("%s \"$SOURCES/plain.c\" -o %s", VARIANTS[i].compiler, VARIANTS[i].name);
    return 0;
}

static uint64_t address_of(const char *file, const char *symbol)
{
    return specimen_number("nm %s | awk '$3 == \"%s\" { print \"0x\" $1 }'", file, symbol);
}

static void reads_what_each_linker_writes(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT(VARIANTS); i++) {
        const char *name = VARIANTS[i].name;
        Specimen specimen;
        specimen_open(&specimen, name);
        const Module *module = &specimen.module;
        expect(module->position_independent == VARIANTS[i].position_independent, "%s", name);
        expect(module->is_library == VARIANTS[i].is_library, "%s", name);
        expect(!module->made_by_hone && !module->has_go_code, "%s", name);

        uint64_t answer = address_of(name, "answer"), pointer = address_of(name, "pointer");
        expect(specimen_function(&specimen, "answer") == answer, "%s", name);
        expect(module_is_constant(module, (AddressRange){answer, answer + 1}), "%s", name);
        expect(!module_is_constant(module, (AddressRange){pointer, pointer + 1}), "%s", name);
        expect(addresses_contain(&module->initializers, address_of(name, "construct")), "%s", name);
        expect(module->probes.count == 1 &&
                   module->probes.items[0] == address_of(name, "probe_site"),
               "%s", name);

        const Relocation *relocation = module_relocation_at(module, pointer);
        expect(module->position_independent ? relocation && relocation->value == answer
                                            : !relocation,
               "%s", name);
        specimen_close(&specimen);
    }
}

static void counts_relocations_as_readelf_does(void **state)
{
    (void)state;
    static const char *const files[] = {"pie",        "packed",     "static",
                                        "static-pie", "lld-static", LIBC};
    for (size_t i = 0; i < COUNT(files); i++) {
        Specimen specimen;
        specimen_open(&specimen, files[i]);
        uint64_t count = specimen_number("llvm-readelf -r %s | grep -c ' R_X86_64_'", files[i]);
        expect(specimen.module.relocations.count == count, "%s", files[i]);
        specimen_close(&specimen);
    }
}

static void libc_is_a_library_though_it_can_be_started(void **state)
{
    (void)state;
    Specimen libc;
    specimen_open(&libc, LIBC);
    assert_non_null(module_segment(&libc.module, PT_INTERP));
    assert_true(libc.module.is_library);
    assert_true(module_function_at(&libc.module, specimen_function(&libc, "malloc"))->exported);
    specimen_close(&libc);
}

/* Zeroes the fields of the file header that lead to the section headers. */
static void drop_sections(const char *from, const char *to)
{
    specimen_run("cp %s %s && dd if=/dev/zero of=%s bs=1 seek=40 count=8 conv=notrunc status=none"
                 " && dd if=/dev/zero of=%s bs=1 seek=60 count=4 conv=notrunc status=none",
                 from, to, to, to);
}

static void needs_no_section_headers(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT(VARIANTS); i++) {
        const char *name = VARIANTS[i].name;
        drop_sections(name, "bare");
        Specimen whole, bare;
        specimen_open(&whole, name);
        specimen_open(&bare, "bare");
        expect(bare.module.sections.count == 0 && bare.module.is_library == whole.module.is_library,
               "%s", name);
        VEC_EACH (range, &whole.module.code)
            expect(module_is_code(&bare.module, *range), "%s", name);
        expect(bare.unwind.entries.count == whole.unwind.entries.count, "%s", name);
        if (whole.module.dynamic.count > 0) {
            expect(bare.module.dynamic_symbols.count == whole.module.dynamic_symbols.count, "%s",
                   name);
            expect(bare.module.relocations.count == whole.module.relocations.count, "%s", name);
            expect(bare.module.initializers.count == whole.module.initializers.count, "%s", name);
        }
        specimen_close(&whole);
        specimen_close(&bare);
    }
}

static bool same_identity(const char *first, const char *second)
{
    uint8_t identities[2][MODULE_IDENTITY_BYTES];
    for (size_t i = 0; i < COUNT(identities); i++) {
        Specimen specimen;
        specimen_open(&specimen, i ? second : first);
        module_identity(&specimen.module, identities[i]);
        specimen_close(&specimen);
    }
    return memcmp(identities[0], identities[1], MODULE_IDENTITY_BYTES) == 0;
}

static void identity_survives_strip(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT(VARIANTS); i++) {
        const char *name = VARIANTS[i].name;
        specimen_run("strip %s -o stripped", name);
        expect(same_identity(name, "stripped"), "strip %s", name);
        if (strcmp(name, "static") == 0) /* llvm-strip 14 refuses GNU ld's static programs */
            continue;
        specimen_run("llvm-strip %s -o stripped", name);
        expect(same_identity(name, "stripped"), "llvm-strip %s", name);
    }
    drop_sections("pie", "bare");
    assert_true(same_identity("pie", "bare"));
}

static void identity_changes_with_one_byte(void **state)
{
    (void)state;
    specimen_run(
        "cp pie changed && printf '\\314' | dd of=changed bs=1 seek=%lu conv=notrunc status=none",
        address_of("pie", "probe_site"));
    assert_false(same_identity("pie", "changed"));
}

static void finds_hones_note(void **state)
{
    (void)state;
    specimen_run("printf '.section .note.hone, \"a\", @note\\n.balign 4\\n.long 5, 4, 1\\n"
                 ".asciz \"hone\"\\n.balign 4\\n.long 7\\n' > note.s && "
                 "gcc -Wa,--noexecstack note.s \"$SOURCES/plain.c\" -o marked");
    Specimen specimen;
    specimen_open(&specimen, "marked");
    assert_true(specimen.module.made_by_hone);
    Note note;
    assert_true(module_find_note(&specimen.module, HONE_NOTE_OWNER, HONE_NOTE_TYPE, &note));
    assert_memory_equal(note.description.data, "\7\0\0", note.description.size);
    assert_true(specimen.module.build_id.size > 0);
    specimen_close(&specimen);
}

static void reads_extended_section_numbers(void **state)
{
    (void)state;
    Specimen specimen;
    specimen_open(&specimen, "pie");
    Bytes file = specimen.module.file;
    uint8_t *copy = arena_copy(&specimen.arena, file.data, file.size, 1);
    Elf64_Ehdr *header = (Elf64_Ehdr *)copy;
    *(Elf64_Shdr *)(copy + header->e_shoff) =
        (Elf64_Shdr){.sh_size = header->e_shnum, .sh_link = header->e_shstrndx};
    header->e_shnum = 0;
    header->e_shstrndx = SHN_XINDEX;

    Module module;
    Error err;
    assert_true(module_open_bytes(&module, "copy", (Bytes){copy, file.size}, &err));
    assert_int_equal(module.sections.count, specimen.module.sections.count);
    assert_non_null(module_section(&module, ".text"));
    module_close(&module);
    specimen_close(&specimen);
}

/* A command that makes "bad" from "pie" with other bytes at an offset. In "pie" the first two
 * loaded segments are the third and fourth, so their headers are at 176 and 232. */
#define PATCHED(offset, bytes)                                                                     \
    "cp pie bad && printf '" bytes "' | dd of=bad bs=1 seek=" #offset " conv=notrunc status=none"

static void refusals_name_their_cause(void **state)
{
    (void)state;
    static const struct {
        const char *command, *cause;
    } cases[] = {
        {"true", "No such file"},
        {"mkdir bad", "is a directory"},
        {"mkfifo bad", "not a regular file"},
        {"touch bad", "is empty"},
        {"echo '#!/bin/sh' > bad", "is a script"},
        {"echo text > bad", "not an ELF file"},
        {"echo | clang --target=i386-linux -xc -c - -o bad", "32-bit x86"},
        {"echo | clang --target=aarch64-linux -xc -c - -o bad", "AArch64"},
        {"echo | clang --target=s390x-linux -xc -c - -o bad", "big-endian IBM Z"},
        {"echo | gcc -xc -c - -o bad", "relocatable object"},
        {PATCHED(16, "\\4"), "core file"},
        {"objcopy --only-keep-debug pie bad", "debug-information"},
        {"head -c 30 pie > bad", "cut short"},
        {"head -c 5000 pie > bad", "cut short"},
        {"head -c -1 pie > bad", "cut short"},
        {PATCHED(32, "\\101"), "corrupt program headers"},
        {PATCHED(62, "\\1"), "corrupt section headers"},
        {PATCHED(217, "\\100"), "overlaps"},
        {PATCHED(248, "\\1"), "disagree"},
        {"echo 'char large[1L << 31];' | gcc -shared -nostdlib -xc - -o bad", "2 GB"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        specimen_run("rm -rf bad && %s", cases[i].command);
        Module module;
        Error err;
        expect(!module_open(&module, "bad", &err), "%s", cases[i].command);
        expect(strstr(err.message, "bad: ") == err.message && strstr(err.message, cases[i].cause),
               "%s gave \"%s\"", cases[i].command, err.message);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_what_each_linker_writes),
        cmocka_unit_test(counts_relocations_as_readelf_does),
        cmocka_unit_test(libc_is_a_library_though_it_can_be_started),
        cmocka_unit_test(needs_no_section_headers),
        cmocka_unit_test(identity_survives_strip),
        cmocka_unit_test(identity_changes_with_one_byte),
        cmocka_unit_test(finds_hones_note),
        cmocka_unit_test(reads_extended_section_numbers),
        cmocka_unit_test(refusals_name_their_cause),
    };
    return cmocka_run_group_tests(tests, build_variants, specimens_leave);
}
