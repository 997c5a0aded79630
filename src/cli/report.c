#include "report/report.h"

#include "cli/commands.h"

enum { DEFAULT_TOP = 20 };

static bool run(const Arguments *arguments, Error *err)
{
    Profile profile;
    uint32_t top = DEFAULT_TOP;
    if ((arguments->top && !parse_count("--top", arguments->top, &top, err)) ||
        !profile_read(&profile, profile_path_or_default(arguments->file), err))
        return false;
    if (arguments->json)
        report_json(&profile, stdout);
    else
        report_text(&profile, top, stdout);
    profile_free(&profile);
    return true;
}

const Command REPORT_COMMAND = {
    .name = "report",
    .usage = "  hone report [PROFILE] [--json]\n",
    .description =
        "Shows each module's hottest functions, and those that were left in place, with the\n"
        "reasons. PROFILE is $HONE_PROFILE or hone.prof unless you name it.\n\n"
        "  -n, --top N  how many hot functions to show (20)\n"
        "      --json   list every function, as JSON\n",
    .options = "top json",
    .run = run,
};
