/* tail.c - runtime/source_abi.h describes the two structures and the call. */
#include "source/tail.h"

#include <elf.h>
#include <stdio.h>
#include <string.h>

#include "runtime/image.h"

#define SHARED(section, flags, type) GROUP_SECTION("hone.source", section, flags, type)

/* One of each for a program or library. hone.attach is the runtime's entry, for this module.
 *
 * glibc's pthread_atfork relies on the start files to undo it at dlclose, and needs their
 * __dso_handle. A library may be linked without them, so there the module is its own handle. */
// clang-format off
static const char MODULE[] =
    SHARED(".tbss.hone", "awT", "nobits") WEAK("hone.distance", "object") ".zero 8;.popsection;"

    SHARED(".data.hone", "aw", "progbits") ".hidden __start_hone_units,__stop_hone_units;"
    ".Lhone.module:.quad __start_hone_units-.,__stop_hone_units-.,0,0;"
    WEAK("__dso_handle", "object") ".quad 0;.popsection;"

    SHARED(".init_array.00100", "aw", "init_array") ".quad .Lhone.start;.popsection;"
    SHARED(".fini_array.00100", "aw", "fini_array") ".quad .Lhone.end;.popsection;"

    SHARED(".text.hone", "ax", "progbits") WEAK("hone.attach", "function")
    "pushq %rdi;leaq .Lhone.module(%rip),%rdi;call .Lhone.entry;popq %rdi;ret;"
    ".size hone.attach,.-hone.attach;"

    ".Lhone.start:endbr64;xorl %eax,%eax;call hone.attach;"
    "xorl %edi,%edi;xorl %esi,%esi;leaq .Lhone.forked(%rip),%rdx;leaq .Lhone.module(%rip),%rcx;"
    ".weak __register_atfork;movq __register_atfork@GOTPCREL(%rip),%rax;testq %rax,%rax;"
    "jz .Lhone.musl;jmp *%rax;.Lhone.musl:jmp pthread_atfork@PLT;"

    ".Lhone.end:endbr64;leaq .Lhone.module(%rip),%rdi;jmp __cxa_finalize@PLT;"

    ".Lhone.forked:endbr64;pushq %rax;" FIND_DISTANCE "popq %rdi;"
    "movq (%rax),%rax;testq %rax,%rax;jnz hone.attach;ret;"

    ".balign 64;hone.runtime:";
// clang-format on

static void write_line(Buffer *out, const char *assembly)
{
    write_chars(out, "\"");
    write_chars(out, assembly);
    write_chars(out, "\\n\"\n");
}

/* As numbers, since a string would pass through two sets of escapes. */
static void write_data(Buffer *out, Bytes data)
{
    enum { PER_LINE = 64 };
    char text[32];
    size_t words = data.size / sizeof(uint64_t);
    Reader reader = reader_over(data);
    for (size_t i = 0; i < words; i++) {
        snprintf(text, sizeof text, "%s%#llx%s", i % PER_LINE ? "," : "\".quad ",
                 (unsigned long long)read_unsigned(&reader, sizeof(uint64_t)),
                 (i + 1) % PER_LINE && i + 1 < words ? "" : "\\n\"\n");
        write_chars(out, text);
    }
    while (reader_remaining(&reader)) {
        snprintf(text, sizeof text, ".byte %u", read_byte(&reader));
        write_line(out, text);
    }
}

static void write_runtime(Buffer *out, Arena *arena)
{
    Elf64_Ehdr header;
    Elf64_Phdr segment;
    memcpy(&header, hone_source_runtime_image, sizeof header);
    memcpy(&segment, hone_source_runtime_image + header.e_phoff, sizeof segment);
    write_line(out, MODULE);
    write_data(out, (Bytes){hone_source_runtime_image + segment.p_offset, segment.p_filesz});
    write_line(out, arena_printf(arena, ".set .Lhone.entry,hone.runtime+%llu;.popsection",
                                 (unsigned long long)header.e_entry));
}

void write_counting_tail(const SourceUnit *unit, uint64_t counter_count, Buffer *out, Arena *arena)
{
    Bytes chunk = source_unit_encode(unit, arena);
    write_chars(out, "\n# 1 \"<hone>\" 3\n__asm__(\n");
    write_runtime(out, arena);
    write_line(out, ".pushsection .rodata.hone,\\\"a\\\",@progbits;.Lhone.plan:");
    write_data(out, chunk);
    write_line(out,
               arena_printf(arena,
                            ".popsection;.pushsection hone_units,\\\"awR\\\",@progbits;.balign 8;"
                            "hone.unit:.quad 0,%llu,.Lhone.plan-.,%zu;.popsection",
                            (unsigned long long)counter_count, chunk.size));
    write_chars(out, ");\n");
}
