/* line_program.h - one unit's line table, of DWARF 2 to 5.
 *
 * libdw's reader does not serve. It sorts all sequences into one, which mixes the code that the
 * linker dropped with the code at low addresses, and it refuses discriminators of more than 24
 * bits, which is where clang keeps pseudo-probes. */
#pragma once

#include "base/bytes.h"
#include "debug/source_map.h"

typedef struct {
    Bytes tables, table_strings, strings; /* .debug_line, .debug_line_str and .debug_str */
} LineSections;

typedef struct {
    const char *name; /* NULL: no file has this number */
    uint64_t folder;
} LineFile;

typedef struct {
    VEC(const char *) folders; /* the first is the one that the compiler ran in, or NULL */
    VEC(LineFile) files;
    Bytes instructions, operand_counts;
    uint8_t address_step, line_range, first_special;
    int8_t line_base;
    bool starts_statements;
} LineProgram;

typedef struct {
    uint64_t address;
    SourcePosition position; /* `file` is one of the program's, unchecked */
    bool is_statement, ends_prologue, begins_epilogue;
    bool ends_sequence; /* its address is the first that the sequence does not cover */
} LineEntry;

typedef VEC(LineEntry) LineEntries;

/* Reads the header at `offset`. `unit_folder` may be NULL. Each returns false on damage. */
bool line_program_open(LineProgram *program, const LineSections *sections, uint64_t offset,
                       const char *unit_folder, Arena *arena);

/* Appends the entries in the order of the program. */
bool line_program_run(const LineProgram *program, LineEntries *entries, Arena *arena);

/* NULL if there is no such file. */
const char *line_program_path(const LineProgram *program, uint64_t file, Arena *arena);

/* Linkers send what refers to dropped code to 0, 1, -1 or -2. */
static inline bool is_linked_code(const Module *binary, uint64_t address)
{
    return address > 1 && module_is_code(binary, (AddressRange){address, address + 1});
}
