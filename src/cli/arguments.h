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
    bool list_passes, stats, verify, status, restore, traps, untrained;
    bool check, wall, together, ignore_output, ignore_status;
    Arena arena;
} Arguments;

/* For a word that has no `--` before it. Returns false. */
bool refuse_bare_command(const char *word, Error *err);

/* Digits only. Numbers that are too large become UINT32_MAX. */
bool parse_count(const char *option, const char *text, uint32_t *count, Error *err);

/* The named profile, or else the one that an instrumented program would write. */
const char *profile_path_or_default(const char *named);
