/* commands.h - hone's commands. Each returns false with the one line that the user is to see. */
#pragma once

#include "cli/options.h"
#include "cli/status.h"

typedef struct {
    const char *name;
    const char *summary;     /* a few words, starting with a verb */
    const char *usage;       /* lines */
    const char *description; /* a line for each paragraph */
    Syntax syntax;
    const char *terms_title; /* of a list that follows the options, or NULL */
    const Choice *terms;
    const char *examples; /* a shell script that works in an empty folder; the tests run it */
    const char *manual;   /* its page in docs */
    bool (*run)(const Arguments *arguments, Error *err);
} Command;

extern const Command OPTIMIZE_COMMAND, INSTRUMENT_COMMAND, RECORD_COMMAND, RUN_COMMAND,
    PROBE_COMMAND, REPORT_COMMAND, EXPORT_COMMAND, IMPORT_COMMAND, MERGE_COMMAND, DIFF_COMMAND,
    ANALYZE_COMMAND, COMPARE_COMMAND, CC_COMMAND;

/* Ends with NULL. */
extern const Command *const COMMANDS[];

/* NULL if there is none of that name. */
const Command *find_command(const char *name);

/* For the commands that look for a profile's files. */
extern const Option SEARCH_OPTIONS[];
#define BINARY_ROW                                                                                 \
    FIELD(search.binaries), "binary", "PATH", "a module that has moved, or a folder of them"
#define DEBUG_DIR_ROW                                                                              \
    FIELD(search.debug_folders), "debug-dir", "DIR", "a folder of separate debug files"
#define SEARCH_TITLE "Finding a profile's files"

void list_models(Choices *choices, Arena *arena);
