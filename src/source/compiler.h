/* compiler.h - runs the user's compiler. */
#pragma once

#include "base/bytes.h"
#include "base/programs.h"
#include "source/command_line.h"

typedef struct {
    const Bytes *input; /* or NULL for hone's own */
    Bytes *output;      /* receives it, unless NULL */
    Bytes *errors;
} Pipes;

typedef struct {
    CommandLine line;
    const char *folder; /* for temporary files */
    bool is_clang;      /* known once it has preprocessed a file */
    Error *err;
    bool is_broken;    /* `err` says why; nothing more is run */
    int start_failure; /* the errno value, if the compiler could not be started */
    Arena arena;
} Compiler;

/* `words` ends with NULL. */
void add_words(Compiler *compiler, Patterns *command, const char *const *words);
#define ADD_WORDS(compiler, command, ...)                                                          \
    add_words(compiler, command, (const char *const[]){__VA_ARGS__, NULL})

/* Returns the status as a shell would, and 1 if it cannot be run or a signal is waiting. */
int run_compiler(Compiler *compiler, Patterns command, Pipes pipes);
