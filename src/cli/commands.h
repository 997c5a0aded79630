/* commands.h - hone's commands. Each returns false with the one line that the user is to see. */
#pragma once

#include "base/error.h"
#include "cli/arguments.h"

typedef struct {
    const char *name;
    const char *usage, *description;
    const char *options; /* the letters, from arguments.c, of those that it takes */
    bool takes_command;
    bool (*run)(const Arguments *arguments, Error *err);
} Command;

extern const Command OPTIMIZE_COMMAND, INSTRUMENT_COMMAND, RECORD_COMMAND, RUN_COMMAND,
    REPORT_COMMAND, EXPORT_COMMAND;
