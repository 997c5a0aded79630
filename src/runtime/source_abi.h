/* source_abi.h - what code from `hone cc` and the source runtime agree on.
 *
 * Each object carries the runtime's image, of which the linker keeps one for each program or
 * library, and a UnitEntry, which the linker lists with the others. A thread counts at its unit's
 * `counters` plus a distance of the thread's own. While that is 0 it counts into spare memory, so a
 * function that only other measured functions call need not check it.
 *
 * The image's entry takes a SourceModule in rdi and the thread's distance in rax. It returns the
 * distance in rax, and keeps all other registers. After a fork it gives the thread new counters at
 * the same address, since functions up the stack have that in hand. */
#pragma once

#include <stdint.h>

/* From the field itself, since a resolver may run before its module is relocated. */
typedef int64_t Relative;

typedef struct {
    uintptr_t counters; /* set by the runtime */
    uint64_t counter_count;
    Relative chunk; /* of the plan */
    uint64_t chunk_size;
} UnitEntry;

typedef struct {
    Relative units, units_end;
    void *process, *account; /* the runtime's; NULL at first */
} SourceModule;
