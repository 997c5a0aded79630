/* fuzz.h - what the targets share. They run in the folder of programs that seeds.py has built. */
#pragma once

#include <stdio.h>

#include "base/bytes.h"
#include "base/error.h"

/* A file that libFuzzer is changing in place. */
typedef struct {
    uint8_t *data;
    size_t size, capacity;
    unsigned seed;
} Mutant;

typedef struct {
    const char *name;
    void (*run)(Bytes input, Arena *arena);
    /* For a format that blind changes would only get refused at its door; or NULL. */
    void (*mutate)(Mutant *mutant, const char *sections);
    const char *sections; /* of an ELF file: patterns, with spaces between them */
} Target;

/* Each ends with a zeroed one. */
extern const Target MODULE_TARGETS[], PROFILE_TARGETS[], TEXT_TARGETS[], RECORD_TARGETS[];

/* libFuzzer's own changes. Returns the new size. */
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t capacity);

uint32_t mutant_random(Mutant *mutant, size_t limit);

/* The path of a file with these contents, until the next call. */
const char *as_file(Bytes contents);

/* The same for one that is yet to be written. The caller closes the stream. */
FILE *new_result(const char **path);

/* A stream that drops what it gets. */
FILE *nowhere(void);

/* With a NUL after it. */
char *as_text(Bytes contents, Arena *arena);

/* A finding, unless `holds`. */
void require(bool holds, const Error *err);
