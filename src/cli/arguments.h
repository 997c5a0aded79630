/* arguments.h - the command line, after the command's name. */
#pragma once

#include "base/error.h"
#include "debug/search.h"

/* What was not given is NULL, empty or false. */
typedef struct {
    const char *file; /* unless the command takes many */
    Patterns files;
    char **command; /* what follows `--`, ending with NULL */
    const char *output, *profile, *format, *top, *mode, *duration, *frequency;
    const char *html, *annotate, *optimized, *tool, *tool_output, *trace;
    const char *model, *passes, *width, *units, *dot, *svg, *dump_after, *limit;
    const char *pairs, *max_pairs, *precision, *warmup, *input, *expect, *shell;
    const char *after, *every, *cache_size, *placement, *save, *use;
    Patterns preparations, names;
    Patterns modules, functions, lists, events, tool_options, at, inside, blocks, plugins;
    Patterns pids, tables, weights, metrics; /* each a list with commas */
    Search search;
    bool list, json, quiet, help, all, paths, moves, marks, sweep, calibrate;
    bool list_passes, stats, verify, status, restore;
    bool check, wall, together, ignore_output, ignore_status;
    Arena arena;
} Arguments;

/* Without a command, `--` merely ends the options. A command line needs no `--` before it. */
typedef enum { ONE_FILE, MANY_FILES, MANY_COMMANDS, FILE_AND_COMMAND, COMMAND_LINE } Operands;

/* `argv[0]` is the command's name, and `allowed` has the long names of its options, with spaces.
 * Where two options share a name, "name=" is the one that takes a value. */
bool arguments_parse(Arguments *arguments, char **argv, const char *allowed, Operands operands,
                     Error *err);

/* Digits only. Numbers that are too large become UINT32_MAX. */
bool parse_count(const char *option, const char *text, uint32_t *count, Error *err);

/* The named profile, or else the one that an instrumented program would write. */
const char *profile_path_or_default(const char *named);
