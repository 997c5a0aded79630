/* tail.h - what a unit with counters ends with: its plan and the runtime, as assembly. So the link
 * needs nothing from hone, and may be any linker's or compiler's. */
#pragma once

#include "profile/source_unit.h"

/* Assembly, as it stands inside a C string. The linker keeps one copy of each group. */
#define GROUP_SECTION(group, section, flags, type)                                                 \
    ".pushsection " section ",\\\"" flags "G\\\",@" type "," group ",comdat;.balign 8;"
#define WEAK(name, type) ".weak " name ";.hidden " name ";.type " name ",@" type ";" name ":"
/* Its address, into rax, in the form that linkers know and shorten. */
#define FIND_DISTANCE                                                                              \
    ".byte 0x66;leaq hone.distance@tlsgd(%rip),%rdi;.byte 0x66,0x66,0x48;call __tls_get_addr@PLT;"

void write_counting_tail(const SourceUnit *unit, uint64_t counter_count, Buffer *out, Arena *arena);
