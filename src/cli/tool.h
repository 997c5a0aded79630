/* tool.h - the tool that a command is given. */
#pragma once

#include "cli/options.h"
#include "host/host.h"

/* Rows for a table that has --tool. */
#define TOOL_OPTION_ROW                                                                            \
    FIELD(tool_options), "tool-option", "N=VALUE", "for the tool; --tool T --help lists them"
#define TOOL_OUTPUT_ROW                                                                            \
    FIELD(tool_output), "tool-output", "FILE", "where its result goes, instead of standard error"

/* For the commands whose tools watch a program. */
extern const Option TOOL_OPTIONS[];

/* Refuses a tool's options if no tool is named. */
bool check_tool_options(const Arguments *arguments, Error *err);

/* Finds the tool and starts the host. Of `options`, it takes `output`, `is_baked`, `salt` and
 * `notify`. */
bool start_tool(const Arguments *arguments, HostOptions options, Error *err);

/* The named tool's summary and options. */
bool print_tool_help(const Arguments *arguments, Error *err);
