/* unit.h - reads one compilation unit at a time. Private to src/debug.
 *
 * Each thread has a UnitReader with libdw handles of its own, and numbers files and functions in
 * its own way. join_units gives them numbers that do not depend on which thread read what. */
#pragma once

#include <elfutils/libdw.h>

#include "base/map.h"
#include "debug/line_program.h"

/* A debug file as one thread sees it. */
typedef struct {
    Dwarf *dwarf;
    LineSections sections;
} DwarfHandle;

typedef struct {
    LineProgram program;
    uint32_t *numbers; /* of each file in UnitReader.files; NO_INDEX until it is used */
    bool is_damaged;
} FileTable;

typedef struct {
    const Module *binary;
    const char *folder; /* of the debug file */
    DwarfHandle own, shared;
    VEC(const char *) files;
    VEC(DebugFunction) functions; /* their names lie in the debug files */
    VEC(FileTable *) tables;
    IndexMap table_of_unit;
    Arena arena, scratch;
} UnitReader;

/* The rows and statements of one stretch of code. */
typedef struct {
    AddressRange range;
    uint32_t unit;
    uint32_t first_row, row_count, first_statement, statement_count;
    bool has_scopes;
} Sequence;

typedef struct {
    uint64_t offset;    /* of its first entry in .debug_info */
    UnitReader *reader; /* owns all that follows */
    VEC(Sequence) sequences;
    VEC(SourceRow) rows;
    VEC(SourceStatement) statements;
    VEC(SourceScope) scopes;
    const char *missing_part; /* the name of its .dwo file, if that was not found */
    bool is_damaged;
} Unit;

typedef VEC(Unit) UnitVec;

/* scopes[i] is the innermost from bounds[i] to bounds[i + 1]; the last is NO_INDEX. */
typedef struct {
    AddressVec bounds;
    uint32_t *scopes;
} ScopeMap;

/* Fills in the unit if it has code at one of the addresses, or if `wanted` is NULL. */
void read_unit(UnitReader *reader, Unit *unit, const AddressVec *wanted);

/* Adds the scopes below `root` to the unit. The map lies in the reader's scratch memory. */
bool read_scopes(Unit *unit, Dwarf_Die *root, FileTable *files, ScopeMap *map);

/* The table that the file numbers in that unit refer to; empty if it has none. */
FileTable *unit_files(UnitReader *reader, Dwarf_CU *unit);

/* A file's number in the reader, or NO_INDEX. */
uint32_t file_number(UnitReader *reader, FileTable *table, uint64_t file);

void join_units(SourceMap *map, const UnitVec *units, const UnitReader readers[]);
