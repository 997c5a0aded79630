#include <limits.h>

#include "cli/bake.h"
#include "cli/commands.h"
#include "cli/files.h"
#include "cli/marks.h"
#include "cli/messages.h"
#include "cli/tool.h"
#include "install/file.h"

static bool write_instrumented(const Module *module, const Arguments *arguments, Error *err)
{
    const char *path = arguments->output;
    char original[PATH_MAX];
    Overlay overlay;
    RewriteSummary summary;
    if (!realpath(module->path, original))
        return error_from_errno(err, "%s", module->path);
    show_progress("adding counters to a copy of %s", module->path);
    InstrumentOptions options = {
        .mode = PROFILE_EXACT, .traps = arguments->traps, .path = original};
    if (!instrument_module(module, &options, &overlay, &summary, err))
        return false;
    bool ok = install_file(module, &overlay, path, show_debug_file, err);
    if (ok)
        show_instrumented(path, &summary);
    arena_free(&overlay.arena);
    return ok;
}

static bool run(const Arguments *arguments, Error *err)
{
    Module module;
    if (!arguments->file)
        return misuse(err, "no file is named");
    if (!arguments->tool && arguments->functions.count)
        return misuse(err, "--function goes only with --tool");
    if (arguments->tool && arguments->marks)
        return misuse(err, "--marks does not go with --tool");
    if (arguments->traps && (arguments->tool || arguments->marks))
        return misuse(err, "--traps goes with neither --tool nor --marks");
    if (!check_tool_options(arguments, err) || !check_output(arguments->output, NULL, err) ||
        !open_input(&module, arguments->file, err))
        return false;
    bool ok = arguments->tool    ? bake_tool(&module, arguments, err)
              : arguments->marks ? write_marked(&module, arguments->output, err)
                                 : write_instrumented(&module, arguments, err);
    module_close(&module);
    return ok;
}

static const Option OPTIONS[] = {
    {FIELD(output), "output", "OUT", "the file to write", 'o'},
    {FIELD(marks), "marks", NULL, "count nothing; make sites of the portable form of marks"},
    {FIELD(traps), "traps", NULL, "overwrite the moved code with traps, to check hone"},
    {FIELD(quiet), "quiet", NULL, "show no progress and no summary", 'q'},
    {0}};

const Command INSTRUMENT_COMMAND = {
    .name = "instrument",
    .summary = "write a copy that counts, or that runs a tool",
    .usage = "hone instrument FILE -o OUT\n"
             "hone instrument FILE --tool T -o OUT\n"
             "hone instrument FILE --marks -o OUT\n",
    .description =
        "Writes a copy of a program or library that counts what it executes. Every run adds its "
        "counts to $HONE_PROFILE, or to hone.prof. With --tool, the copy runs that tool instead, "
        "and needs no hone for it; $HONE_TOOL_OUTPUT then overrides --tool-output.",
    .syntax = {{{"Options", OPTIONS}, {"Tools", TOOL_OPTIONS}}, ONE_FILE},
    .examples = "# Count in a copy of gzip, and optimize the original with the counts\n"
                "hone instrument /bin/gzip -o gzip.counting\n"
                "./gzip.counting -c /bin/bash > bash.gz\n"
                "hone optimize /bin/gzip -p hone.prof -o gzip.fast\n"
                "# Write a copy that reports how many instructions it runs\n"
                "hone instrument /bin/gzip --tool inscount -o gzip.traced\n"
                "./gzip.traced -t bash.gz\n",
    .manual = "commands.md",
    .run = run,
};
