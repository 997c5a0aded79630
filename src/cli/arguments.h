/* arguments.h - the command line, after the command's name. */
#pragma once

#include "base/error.h"
#include "base/patterns.h"

/* What was not given is NULL or false. */
typedef struct {
    const char *file;
    char **command; /* what follows `--`, ending with NULL */
    const char *output, *profile, *format, *top, *mode, *duration, *frequency;
    Patterns modules, functions;
    Patterns pids; /* each a list with commas */
    bool json, quiet, help, all, paths;
    Arena arena;
} Arguments;

/* `argv[0]` is the command's name, and `allowed` has the letters of its options. Unless it takes a
 * command, `--` merely ends the options. */
bool arguments_parse(Arguments *arguments, char **argv, const char *allowed, bool takes_command,
                     Error *err);

/* Digits only. Numbers that are too large become UINT32_MAX. */
bool parse_count(const char *option, const char *text, uint32_t *count, Error *err);

/* The named profile, or else the one that an instrumented program would write. */
const char *profile_path_or_default(const char *named);
