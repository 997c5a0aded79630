/* commands.h - hone's commands. Each returns false with the one line that the user is to see. */
#pragma once

#include "base/error.h"
#include "cli/arguments.h"

typedef struct {
    const char *name;
    const char *usage, *description;
    const char *options; /* the names, from arguments.c, of those that it takes */
    Operands operands;
    bool (*run)(const Arguments *arguments, Error *err);
    bool (*help)(const Arguments *arguments, Error *err); /* after the description; may be NULL */
} Command;

extern const Command OPTIMIZE_COMMAND, INSTRUMENT_COMMAND, RECORD_COMMAND, RUN_COMMAND,
    PROBE_COMMAND, REPORT_COMMAND, EXPORT_COMMAND, IMPORT_COMMAND, MERGE_COMMAND, DIFF_COMMAND,
    ANALYZE_COMMAND, COMPARE_COMMAND, CC_COMMAND;

/* For the commands that look for a profile's files. */
#define SEARCH_OPTIONS "binary debug-dir source-dir"
#define SEARCH_HELP                                                                                \
    "      --binary PATH     a module that has moved, or a folder of them\n"                       \
    "      --debug-dir DIR   a folder of separate debug files\n"                                   \
    "      --source-dir DIR  a folder of sources, or FROM=TO to change how their paths start\n"
