#include "cli/tool.h"

#include <stdio.h>

#include "api/tool_files.h"
#include "cli/files.h"
#include "cli/messages.h"
#include "cli/status.h"

static Arena kept; /* for as long as the host, which never ends */

static void list_tools(Choices *choices, Arena *arena)
{
    add_choices(choices, shipped_tool_names(), arena);
}

const Option TOOL_OPTIONS[] = {
    {FIELD(tool), "tool", "T", "a C file, a shared object, or a shipped tool", .list = list_tools},
    {TOOL_OPTION_ROW},
    {TOOL_OUTPUT_ROW},
    {FIELD(functions), "function", "GLOB", "show the tool only these functions"},
    {0}};

bool check_tool_options(const Arguments *arguments, Error *err)
{
    return arguments->tool || (!arguments->tool_options.count && !arguments->tool_output) ||
           misuse(err, "%s goes only with --tool",
                  arguments->tool_output ? "--tool-output" : "--tool-option");
}

bool start_tool(const Arguments *arguments, HostOptions options, Error *err)
{
    const char *result = options.output ? options.output : arguments->tool_output;
    if (result && is_same_file(result, arguments->tool) && !is_shipped_tool(arguments->tool))
        return error_set(err, "%s: the tool's result would replace the tool", result);
    options.name = arguments->tool;
    options.options = arguments->tool_options;
    options.notify = options.notify ? options.notify : say_line;
    return find_tool(arguments->tool, &kept, &options.object, err) && host_start(&options, err);
}

bool print_tool_help(const Arguments *arguments, Error *err)
{
    if (!start_tool(arguments, (HostOptions){0}, err))
        return false;
    fflush(stdout);
    host_restore_descriptors();
    fputs(host_describe(&kept), stdout);
    return true;
}
