/* source_map.h - where a module's code came from, after DWARF 4 or 5. It is read at once and then
 * only looked at, from any thread. Its strings are as the file has them: any bytes at all. */
#pragma once

#include "base/error.h"
#include "debug/search.h"

typedef struct {
    uint32_t file;          /* in SourceMap.files, or NO_INDEX */
    uint32_t line, column;  /* 0: none */
    uint32_t discriminator; /* as stored */
} SourcePosition;

typedef enum { PRODUCER_OTHER, PRODUCER_GCC, PRODUCER_LLVM } Producer;

/* A function of the source. Units that share one, from a header, share this. */
typedef struct {
    const char *name;    /* the linkage name, or else the plain one */
    uint32_t file, line; /* of its definition; NO_INDEX and 0 if they are not given */
    uint8_t producer;
} DebugFunction;

/* One copy of a function's body: out of line, or inlined into another scope. */
typedef struct {
    uint32_t function;
    uint32_t caller;     /* an earlier scope, or NO_INDEX */
    SourcePosition call; /* in the caller */
    uint64_t entry;      /* the address at which it is entered */
} SourceScope;

/* A stretch of code with one position in one scope. */
typedef struct {
    AddressRange range;
    SourcePosition position;
    uint32_t scope; /* the innermost, or NO_INDEX */
} SourceRow;

/* The line table's mark that a statement starts here. Several can share an address, and a marked
 * line need not have a row. */
typedef struct {
    uint64_t address;
    uint32_t file, line;
} SourceStatement;

typedef struct {
    const char *path;                /* of the file that has the debug information */
    const char *warning;             /* a line on what could not be read, or NULL */
    VEC(SourceRow) rows;             /* sorted and disjoint */
    VEC(SourceStatement) statements; /* sorted */
    VEC(SourceScope) scopes;
    VEC(DebugFunction) functions;
    VEC(const char *) files; /* each once; absolute where the unit names its folder */
    Arena arena;
} SourceMap;

/* Reads the units that hold any of the sorted addresses `wanted`, or all if that is NULL. With no
 * debug information it fails, and says so. */
bool source_map_read(SourceMap *map, const Search *search, const Module *binary,
                     const AddressVec *wanted, Error *err);
void source_map_free(SourceMap *map);

/* The row that holds the address, or NULL. */
const SourceRow *source_row_at(const SourceMap *map, uint64_t address);

/* The first row that ends after the address, or the end of the rows; for walking a range. */
const SourceRow *source_rows_from(const SourceMap *map, uint64_t address);
