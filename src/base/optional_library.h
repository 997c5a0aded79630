/* optional_library.h - libraries that only one command needs, loaded into a table of functions. */
#pragma once

#include "base/error.h"

typedef struct {
    const char *file;
    const char *variable; /* of the environment, which may name another file */
    const char *package;  /* Debian's */
    const char *need;     /* how a message starts */
} OptionalLibrary;

/* Without pointers, so that starting hone has nothing to relocate here. */
typedef struct {
    char name[46];
    uint16_t offset; /* in the table */
} LibraryEntry;

/* Returns dlopen's handle, or NULL. */
void *open_optional_library(OptionalLibrary library, const LibraryEntry *entries, size_t count,
                            void *table, Error *err);
