/* importer.h - what the readers of all forms share: the binaries that the input names, and the
 * counts so far. Samples go the way of hone's own, through a Collector. */
#pragma once

#include "import/import.h"
#include "import/lines.h"
#include "import/symbol_index.h"
#include "live/sample_collector.h"

/* A file as the input names it. It is looked for when a sample first needs it. */
typedef struct {
    const char *path;
    Bytes build_id; /* that it had then; may be empty */
    uint32_t number;
    uint32_t file_number; /* in the collector */
    SampledFile *file;    /* NULL if it cannot be had */
    bool was_sought;
    SymbolIndex symbols;
    uint64_t agreeing, disagreeing; /* symbols in the input, with the file's */
} Binary;

typedef struct {
    Binary *binary;
    bool is_used;
} GivenBinary;

typedef struct {
    const ImportOptions *options;
    Collector collector;
    VEC(Binary *) binaries;
    IndexMap binary_numbers; /* by the hash of the path */
    VEC(GivenBinary) given;  /* the user's files */
    Patterns folders;
    Patterns notices;
    bool ran_perf;
    uint64_t total;       /* of all counts */
    ProfileSpanVec edges; /* of the only given binary: exact enough to skip the collector */
    Arena arena;
} Importer;

/* It has to be closed even after a failure. */
bool importer_open(Importer *importer, const ImportOptions *options, Error *err);
void importer_close(Importer *importer);

#define importer_notice(importer, ...)                                                             \
    vec_push(&(importer)->arena, &(importer)->notices,                                             \
             arena_printf(&(importer)->arena, __VA_ARGS__))

/* Refuses a count that could make a sum overflow. */
bool importer_admit(Importer *importer, uint64_t count, Error *err);

/* The latest of that path, unless it has another build id. Text and bytes are copied. */
Binary *binary_named(Importer *importer, const char *path, size_t length, Bytes build_id);

/* The file that the user gave, if it is just one; else NULL. */
Binary *only_binary(Importer *importer);

#define BOLT_NEEDS_BINARY "BOLT's profiles do not name their binary; add one --binary FILE"

/* False, with one notice, if the file is gone or has changed. */
bool binary_open(Importer *importer, Binary *binary);

/* The binary is open. The location has no file unless the binary has code there. */
Location binary_at_address(const Binary *binary, uint64_t address);
Location binary_at_offset(Importer *importer, Binary *binary, uint64_t offset);

/* Reads hex digits, and moves past them. */
Bytes scan_build_id(char **text, Arena *arena);

/* A stack is built from its innermost frame outwards. A zeroed `depth` starts one. */
typedef struct {
    uint32_t spots[MAX_STACK_DEPTH], depth;
} Stack;

void stack_push(Importer *importer, Stack *stack, Location location, bool is_return_address);
void stack_count(Importer *importer, const Stack *stack, uint64_t count);

/* The readers. Each error that is about a line has its number. */
bool read_perf_data(Importer *importer, const char *path, Error *err);
bool read_perf_text(Importer *importer, Lines *lines, Error *err);
bool read_fdata(Importer *importer, Lines *lines, Error *err);
bool read_preaggregated(Importer *importer, Lines *lines, Error *err);
bool read_plain(Importer *importer, Lines *lines, Error *err);
