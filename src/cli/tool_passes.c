#include "cli/tool_passes.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "api/own_passes.h"
#include "cli/files.h"
#include "cli/tool.h"
#include "host/modules.h"

static int own_output, tool_output;

static int copy_of_stdout(void)
{
    return fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
}

static void send_stdout_to(int file)
{
    fflush(stdout);
    dup2(file, STDOUT_FILENO);
}

static bool check_tool_output(const Arguments *arguments, Error *err)
{
    const char *result = arguments->tool_output;
    const char *files[] = {arguments->file, arguments->profile, arguments->output};
    for (size_t i = 0; result && i < COUNT(files); i++)
        if (files[i] && (strcmp(result, files[i]) == 0 || is_same_file(result, files[i])))
            return error_set(err, "%s: the tool's result would replace that file", result);
    return !result || check_data_output(result, NULL, err);
}

bool start_tool_passes(const Arguments *arguments, Error *err)
{
    if (!arguments->tool)
        return check_tool_options(arguments, err);
    own_output = copy_of_stdout();
    HostOptions options = {.output = arguments->tool_output, .notify = ignore_notice};
    if (!check_tool_output(arguments, err) || !start_tool(arguments, options, err))
        return false;
    tool_output = copy_of_stdout();
    send_stdout_to(own_output);
    if (own_pass_count())
        return true;
    host_discard_result();
    return error_set(err,
                     "tool %s adds no pass with hone_add_pass, so it has nothing to do here; "
                     "use 'hone run --tool'",
                     host.name);
}

void begin_tool_passes(Inspection *inspection, const Module *module)
{
    if (!host.name)
        return;
    ModuleSketch sketch = {module->path, module->image, module_serves_as_library(module), 0};
    *inspection = (Inspection){.handle = host_module_new(&sketch), .module = module};
    host_module_pass_over(inspection->handle);
    inspection_begin(inspection);
    send_stdout_to(tool_output);
}

bool end_tool_passes(Inspection *inspection, Error *err)
{
    if (!host.name)
        return true;
    send_stdout_to(own_output);
    inspection_end(inspection);
    if (host.has_failed)
        *err = host.failure;
    return !host.has_failed;
}

bool finish_tool_passes(Error *err)
{
    if (!host.name)
        return true;
    send_stdout_to(tool_output);
    bool ok = host_finish(err);
    send_stdout_to(own_output);
    return ok;
}
