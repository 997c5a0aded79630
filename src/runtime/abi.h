/* abi.h - what instrumented code and the counting runtime agree on.
 *
 * The runtime is a small ELF image with one segment, linked at address 0. The overlay starts its
 * text with that segment. The page below it is the runtime's state, and the `block_bytes` below
 * that are where atomic counters go.
 *
 * Counter n is `incq %gs:FIRST_COUNTER_OFFSET + 8 * n`, in the nine-byte absolute form. The runtime
 * rewrites these when another module has that range, or GS is not hone's to use.
 *
 * The routines keep every register but the arithmetic flags, and use under 1 KB of stack:
 *   hone_check_thread    call it before counting wherever a new thread or process may arrive.
 *   hone_check_clone     the same, but slow, and also notices a thread that shares its parent's
 *                        TLS or has none: for use after a system call that makes one.
 *   hone_record_target   push the target, push the number of the site's slot, call; pops both. */
#pragma once

#define FIRST_COUNTER_OFFSET 0x1f1040
#define STATE_COUNTER_PLACE 8 /* the offset of a CounterPlace in the state */
#define STATE_AGENT_DATA 64   /* and of the address of a followed process's AgentData */

#ifndef __ASSEMBLER__
#include <stdint.h>

/* All the state that hone_record_target needs. In a followed process, hone writes it. */
typedef struct {
    uintptr_t origin;    /* where the module's address 0 lies */
    uint64_t first_word; /* counter 0's GS offset / 8, or its address / 8 with the top bit set */
    uint64_t table_word; /* the same for the target table */
} CounterPlace;

/* The image's `hone_config`. Places are distances from the start of the image. */
typedef struct {
    /* From the linker. */
    int64_t module_origin; /* where the module's address 0 lies */
    uint64_t module_end;   /* link-time address at which the original module ends */
    int64_t plan;          /* the plan record */
    int64_t counter_sites; /* ULEB128 distances between counting instructions, from the image */
    uint64_t counter_site_count; /* with a tool, the sites are the displacements from GS */
    uint64_t text_bytes;         /* the image and all copies */
    uint64_t program_uses_gs;

    /* From the plan's CounterLayout. */
    uint64_t block_bytes, target_table, target_mask;
} RuntimeConfig;
#endif
