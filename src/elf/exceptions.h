/* exceptions.h - reads exception tables (LSDAs) in the layout that gcc, clang and rustc share. */
#pragma once

#include "elf/unwind.h"

typedef struct {
    AddressRange range;
    uint64_t landing_pad; /* or 0: the exception passes through */
    uint32_t action;      /* 0, or 1 + an offset into Handlers.actions */
} CallSite;

typedef VEC(CallSite) CallSiteVec;

/* What the call sites of one function catch, gathered from the tables of all its fragments.
 * Landing pads compare filter numbers, so every type and specification keeps its number. A zeroed
 * Handlers is empty. */
typedef struct {
    VEC(uint8_t) actions;        /* encoded action records */
    VEC(TablePointer) types;     /* filter n is types[n - 1]; all are direct or all indirect */
    VEC(bool) type_is_set;       /* parallel to `types` */
    VEC(uint8_t) specifications; /* filter -n starts at specifications[n - 1] */
} Handlers;

/* Appends the call sites of `entry`, which has a table, in address order. With `handlers` NULL,
 * actions are left 0. False if the table is in another layout, needs dynamic relocations, or gives
 * a filter number another meaning than `handlers` has for it. Then `sites` is unchanged, and
 * `handlers` may have gained entries that nothing uses. */
bool exceptions_read(const Module *module, const UnwindEntry *entry, Arena *arena,
                     CallSiteVec *sites, Handlers *handlers);
