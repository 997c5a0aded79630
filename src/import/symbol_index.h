/* symbol_index.h - finds a module's code by the names that profilers give it. Names go by their
 * hashes, so a reader need not keep its lines. */
#pragma once

#include "base/map.h"
#include "elf/module.h"

typedef uint64_t NameHash; /* 0 for no name */

typedef struct {
    uint64_t address, size;
    uint32_t next; /* of the same name, or NO_INDEX */
    bool is_local;
} NamedCode;

/* Ready once `module` and `arena` are set and the rest is zero. It fills when it is first asked. */
typedef struct {
    const Module *module;
    Arena *arena;
    VEC(NamedCode) codes;
    IndexMap by_symbol, by_demangled, by_local_name;
    bool has_symbols, has_demangled;
} SymbolIndex;

NameHash hash_name(const char *name, size_t length);

/* The code with that symbol, or with none: whose symbol demangles to that, with or without its
 * parameters. Each address comes once. NULL at the end. */
const NamedCode *symbols_first(SymbolIndex *index, NameHash name);
const NamedCode *symbols_next(const SymbolIndex *index, const NamedCode *code);

/* Whether code of that name starts there. */
bool symbols_agree(SymbolIndex *index, NameHash name, uint64_t address);

/* BOLT's names: a global symbol, or NAME/N or NAME/FILE/N for the Nth local one by address. */
const NamedCode *symbols_find_unique(SymbolIndex *index, const char *name);
