#include "cli/commands.h"
#include "cli/messages.h"
#include "source/driver.h"

static void notify(const char *line)
{
    show_result("%s", line);
}

static bool read_source_counts(Profile *profile, const char *path, Error *err)
{
    return profile_read(profile, path, err) &&
           (profile->units.count ||
            error_set(err,
                      "%s has no source counts; they come from a program that hone cc has built",
                      path));
}

static bool run(const Arguments *arguments, Error *err)
{
    if (!arguments->command)
        return error_set(err, "name the compiler, as in: hone cc gcc -c main.c");
    Profile profile = {0};
    Treatment treatment = {arguments->use ? &profile : NULL, notify};
    int status = 0;
    bool ok = (!arguments->use || read_source_counts(&profile, arguments->use, err)) &&
              drive_compiler(arguments->command, &treatment, &status, err);
    profile_free(&profile);
    if (ok && status != 0)
        exit(status);
    return ok;
}

const Command CC_COMMAND = {
    .name = "cc",
    .usage = "  hone cc [--use PROFILE] COMPILER ARGUMENT...\n",
    .description =
        "Runs gcc or clang, and makes each C file count how often its statements and branches "
        "run.\n"
        "The program adds its counts to $HONE_PROFILE, or else to hone.prof. In a build, set\n"
        "CC=\"hone cc gcc\".\n\n"
        "      --use PROFILE  adds no counters, and hands the profile's counts to the optimizer\n"
        "  -q, --quiet        says nothing of its own but errors\n",
    .options = "use quiet",
    .operands = COMMAND_LINE,
    .run = run,
};
