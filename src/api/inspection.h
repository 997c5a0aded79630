/* inspection.h - what the API knows of a module that is being looked at: its names and source
 * lines. Each is read when it is first asked for. */
#pragma once

#include <hone/hone.h>

#include "code/program.h"
#include "debug/source_map.h"
#include "x86/operands.h"

typedef struct {
    uint64_t address, size;
    const char *name;
    uint8_t type; /* as in ELF */
} DefinedSymbol;

typedef struct Inspection {
    struct Inspection *next;
    hone_module *handle;
    const Module *module;
    Program *program;   /* NULL if only the module's own callbacks will run */
    bool is_standalone; /* from hone_module_open */

    /* By region number, if a guide has set it: only these functions are lifted and shown. */
    const bool *is_wanted;

    VEC(DefinedSymbol) symbols; /* sorted */
    const DefinedSymbol **symbols_by_name;
    SourceMap sources;
    bool has_read_symbols, has_read_sources;
    OperandCache operands;
    IndexMap kept_numbers; /* by TextKind and the address of the text that it was made from */
    VEC(const char *) kept;
    const char **unnamed; /* by region number: what functions with no symbol are called */
    Arena arena;
} Inspection;

/* Set the members up to `is_standalone` and zero the rest. In between, inspection_of finds it. */
void inspection_begin(Inspection *inspection);
void inspection_end(Inspection *inspection);

/* Anything else is a misuse of the API's `function`. */
Inspection *inspection_of(const hone_module *handle, const char *function);

/* The one with that program, or else with its module and no program yet; or NULL. */
Inspection *inspection_of_program(const Program *program);

/* A copy that lasts for the tool. */
const char *keep_text(Inspection *inspection, const char *text);

typedef enum { TEXT_PLAIN, TEXT_DEMANGLED, TEXT_STUB } TextKind;

/* The same, but made only once from each `text`, which outlives the inspection. */
const char *keep_name(Inspection *inspection, TextKind kind, const char *text);

/* Of a stub, what it leads to. NULL if there is none. */
const char *entry_symbol(Program *program, const Region *entry);

/* As hone_function_name; with `as_import`, a stub goes by what it leads to. */
const char *entry_name(Inspection *inspection, const Region *entry, bool as_import);
bool entry_has_symbol(Inspection *inspection, const Region *entry, const char *symbol);

hone_source_line source_line_at(Inspection *inspection, uint64_t address);
