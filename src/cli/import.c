#include "import/import.h"

#include <sys/stat.h>

#include "base/output.h"
#include "cli/commands.h"
#include "cli/files.h"
#include "cli/messages.h"
#include "profile/writer.h"
#include "report/numbers.h"

static bool check_arguments(const Arguments *arguments, Error *err)
{
    if (!arguments->file)
        return misuse(err, "no file is named; name one to import, or - for standard input");
    return check_data_output(arguments->output, arguments->file, err);
}

static void show_imported(const char *output, const Profile *profile)
{
    uint64_t samples = 0, functions = 0;
    VEC_EACH (frame, &profile->frames)
        samples += frame->count;
    VEC_EACH (module, &profile->modules)
        VEC_EACH (function, &module->functions)
            functions += function_cost(function) > 0;
    Arena scratch = {0};
    show_result("%s: %s in %s", output,
                samples ? counted(&scratch, samples, "sample")
                        : counted(&scratch, functions, "counted function"),
                counted(&scratch, profile->modules.count, "module"));
    arena_free(&scratch);
}

static bool run(const Arguments *arguments, Error *err)
{
    ImportOptions options = {arguments->file, arguments->format, arguments->search.binaries,
                             arguments->events, say_line};
    Profile profile;
    Output output;
    if (!check_arguments(arguments, err) || !import_profile(&options, &profile, err))
        return false;
    bool ok = output_open(&output, arguments->output, DEFFILEMODE, err);
    if (ok) {
        profile_write(output.file, &profile);
        ok = output_commit(&output, err);
    }
    if (ok)
        show_imported(arguments->output, &profile);
    profile_free(&profile);
    return ok;
}

static const Option OPTIONS[] = {
    {FIELD(output), "output", "PROFILE", "the file to write", 'o'},
    {FIELD(search.binaries), "binary", "PATH", "the binary that was measured, or a folder of them"},
    {FIELD(format), "format", "perf|fdata|preagg|plain", "by default the contents tell", 'f'},
    {FIELD(events), "event", "NAME", "the event to take, where there are several"},
    {FIELD(quiet), "quiet", NULL, "show no summary", 'q'},
    {0}};

const Command IMPORT_COMMAND = {
    .name = "import",
    .summary = "make a profile from the data of perf or BOLT",
    .usage = "hone import FILE [--binary PATH] [--event NAME] -o PROFILE\n",
    .description =
        "Makes a profile from another profiler's data: a perf.data file, the text of perf script, "
        "BOLT's .fdata or pre-aggregated text, or hone's plain form. FILE may be -.",
    .syntax = {{{"Options", OPTIONS}}, ONE_FILE},
    .examples = "# Take over perf's samples, with their call stacks\n"
                "perf record -g gzip -c /bin/bash > bash.gz\n"
                "hone import perf.data -o gzip.prof\n"
                "# Make a profile from counts of your own\n"
                "echo 'sample 120 xmalloc' | hone import - --binary /bin/bash -o bash.prof\n",
    .manual = "importing.md",
    .run = run,
};
