/* programs.h - runs another program to its end, and keeps the files that it works on. */
#pragma once

#include "base/error.h"
#include "base/patterns.h"

enum { INHERITED = -1 };

typedef struct {
    int input, output, errors; /* descriptors */
} Streams;

/* Looks for it in $PATH. False, with errno set, if it cannot be started. The status is waitpid's.
 */
bool run_program(const Patterns *words, Streams streams, int *status);

/* A new private one, in $TMPDIR. */
const char *make_temporary_folder(const char *name, Arena *arena, Error *err);
void remove_temporary_folder(const char *path);
