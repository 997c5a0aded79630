#include <sys/stat.h>

#include "base/output.h"
#include "cli/commands.h"
#include "cli/files.h"
#include "cli/merge_inputs.h"
#include "cli/messages.h"
#include "report/numbers.h"

static void show_merged(const char *output, uint32_t input_count, const MergeSummary *summary,
                        Arena *arena)
{
    const char *contents = counted(arena, summary->module_count, "module");
    if (summary->source_count > 0)
        contents = arena_printf(
            arena, "%s%sthe source counts of %s", summary->module_count ? contents : "",
            summary->module_count ? " and " : "", counted(arena, summary->source_count, "build"));
    show_result("wrote %s: %s from %s", output, contents, counted(arena, input_count, "profile"));
    if (summary->rebuilt_count > 0)
        show_result("%s had several builds, which stay separate modules",
                    counted(arena, summary->rebuilt_count, "path"));
    if (summary->is_saturated)
        say("some counts reached the limit and stopped there; use smaller or rounder weights");
}

static bool merge(const MergeInputs *inputs, const char *path, Arena *arena, Error *err)
{
    Output output;
    MergeSummary summary;
    if (!output_open(&output, path, DEFFILEMODE, err))
        return false;
    bool ok = merge_files(inputs, output.file, &summary, err) && output_commit(&output, err);
    output_discard(&output);
    if (ok)
        show_merged(path, inputs->count, &summary, arena);
    return ok;
}

static bool spares_lists(const Arguments *arguments, Error *err)
{
    VEC_EACH (list, &arguments->lists)
        if (is_same_file(arguments->output, *list))
            return error_set(err, "%s: the output would replace the list", *list);
    return true;
}

static bool run(const Arguments *arguments, Error *err)
{
    Arena arena = {0};
    MergeInputs inputs;
    bool ok = check_data_output(arguments->output, NULL, err) && spares_lists(arguments, err) &&
              find_merge_inputs(arguments, &inputs, &arena, err) &&
              merge(&inputs, arguments->output, &arena, err);
    arena_free(&arena);
    return ok;
}

static const Option OPTIONS[] = {
    {FIELD(output), "output", "OUT", "the profile to write", 'o'},
    {FIELD(weights), "weights", "W,...", "a factor for each name, such as 1,3,0.5"},
    {FIELD(lists), "list", "FILE", "more names, one a line: PROFILE or WEIGHT,PROFILE"},
    {FIELD(quiet), "quiet", NULL, "show no summary", 'q'},
    {0}};

const Command MERGE_COMMAND = {
    .name = "merge",
    .summary = "add up profiles",
    .usage = "hone merge PROFILE... [--weights W,...] -o OUT\n",
    .description = "Adds up profiles, in any order or grouping. A folder stands for all files in "
                   "it, and - for a list on standard input. OUT may be one of the inputs.",
    .syntax = {{{"Options", OPTIONS}}, MANY_FILES},
    .examples = "hone record -o pack.prof -- gzip -c /bin/bash > bash.gz\n"
                "hone record -o unpack.prof -- gzip -t bash.gz\n"
                "# Add them up, with three times the weight for the second\n"
                "hone merge pack.prof unpack.prof --weights 1,3 -o both.prof\n",
    .manual = "merging.md",
    .run = run,
};
