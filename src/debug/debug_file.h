/* debug_file.h - an ELF file that is read for its debug information or its symbols. Unlike a
 * Module it need not hold code. */
#pragma once

#include <libelf.h>

#include "elf/module.h"

typedef struct {
    const char *path;
    int descriptor;
    Elf *elf; /* NULL when closed */
    Arena arena;
} DebugFile;

typedef VEC(Symbol) SymbolVec;

/* `path` outlives the file. Closing a zeroed one, or one that failed to open, does nothing. */
bool debug_file_open(DebugFile *file, const char *path, Error *err);
void debug_file_close(DebugFile *file);

/* Expands the compressed sections that map code to source, and hides those that describe only
 * variables, macros and frames, so that libdw spends no time on them. */
bool debug_file_unpack(DebugFile *file, Error *err);

/* The same, but it also keeps the locations of variables and the index of addresses. */
bool debug_file_unpack_all(DebugFile *file, Error *err);

/* Each is empty if the file has none. `kind` is what follows ".debug_". */
Bytes debug_file_section(const DebugFile *file, const char *kind);
Bytes debug_file_build_id(const DebugFile *file);

/* As a debug link states it. */
uint32_t debug_file_checksum(const DebugFile *file);

/* The functions in its symbol table: sorted, with the plainest name first at each address. */
SymbolVec debug_file_functions(const DebugFile *file, Arena *arena);
