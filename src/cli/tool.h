/* tool.h - the tool that a command is given. */
#pragma once

#include "cli/arguments.h"
#include "host/host.h"

#define TOOL_OPTIONS "tool tool-option tool-output"
#define TOOL_HELP                                                                                  \
    "      --tool T               a shipped tool's name, a C file or a shared object\n"            \
    "      --tool-option N=VALUE  for the tool, whose own --help lists them; may be repeated\n"    \
    "      --tool-output FILE     where its result goes, instead of standard error\n"

/* Refuses a tool's options if no tool is named. */
bool check_tool_options(const Arguments *arguments, Error *err);

/* Finds the tool and starts the host. Of `options`, it takes `output`, `is_baked`, `salt` and
 * `notify`. */
bool start_tool(const Arguments *arguments, HostOptions options, Error *err);

/* A Command's `help`: the named tool's options, or else the shipped tools. */
bool print_tool_help(const Arguments *arguments, Error *err);
