#include <limits.h>

#include "cli/commands.h"
#include "cli/files.h"
#include "cli/messages.h"
#include "install/file.h"

static bool write_instrumented(const Module *module, const char *path, RewriteSummary *summary,
                               Error *err)
{
    char original[PATH_MAX];
    Overlay overlay;
    if (!realpath(module->path, original))
        return error_from_errno(err, "%s", module->path);
    show_progress("adding counters to a copy of %s", module->path);
    if (!instrument_module(module, &(InstrumentOptions){.mode = PROFILE_EXACT, .path = original},
                           &overlay, summary, err))
        return false;
    bool ok = install_file(module, &overlay, path, show_debug_file, err);
    arena_free(&overlay.arena);
    return ok;
}

static bool run(const Arguments *arguments, Error *err)
{
    Module module;
    RewriteSummary summary;
    if (!arguments->file)
        return error_set(err, "no file is named; see 'hone instrument --help'");
    if (!check_output(arguments->output, NULL, err) || !open_input(&module, arguments->file, err))
        return false;
    bool ok = write_instrumented(&module, arguments->output, &summary, err);
    if (ok)
        show_instrumented(arguments->output, &summary);
    module_close(&module);
    return ok;
}

const Command INSTRUMENT_COMMAND = {
    .name = "instrument",
    .usage = "  hone instrument FILE -o OUT\n",
    .description =
        "Writes a copy of a program or library that counts what it executes. Every run adds its\n"
        "counts to $HONE_PROFILE, or to hone.prof.\n\n"
        "  -o, --output OUT  the file to write\n"
        "  -q, --quiet       show no progress and no summary\n",
    .options = "output quiet",
    .run = run,
};
