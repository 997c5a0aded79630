#include <errno.h>

#include "cli/commands.h"
#include "cli/messages.h"
#include "cli/target.h"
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
        return misuse(err, "name the compiler, as in: hone cc gcc -c main.c");
    if (!check_startable(arguments->command[0], err))
        return false;
    Profile profile = {0};
    Treatment treatment = {arguments->use ? &profile : NULL, notify};
    int status = 0;
    if (arguments->use && !read_source_counts(&profile, arguments->use, err)) {
        profile_free(&profile);
        return false;
    }
    bool ok = drive_compiler(arguments->command, &treatment, &status, err);
    if (!ok && errno)
        set_start_failure(errno);
    profile_free(&profile);
    if (ok && status != 0)
        exit(status);
    return ok;
}

static const Option OPTIONS[] = {
    {FIELD(use), "use", "PROFILE",
     "add no counters, and hand the profile's counts to the optimizer"},
    {FIELD(quiet), "quiet", NULL, "say only what went wrong", 'q'},
    {0}};

const Command CC_COMMAND = {
    .name = "cc",
    .summary = "count in C source, for coverage and for compilers",
    .usage = "hone cc [--use PROFILE] COMPILER ARGUMENT...\n",
    .description =
        "Runs gcc or clang, and makes each C file count how often its statements and branches "
        "run. The program adds its counts to $HONE_PROFILE, or else to hone.prof. In a build, set "
        "CC=\"hone cc gcc\". This command needs libclang 22.",
    .syntax = {{{"Options", OPTIONS}}, COMMAND_LINE},
    .examples = "echo 'int main(int n, char **v) { return n > 2 ? 1 : 0; }' > app.c\n"
                "# Build with counters, run, and see the coverage\n"
                "hone cc gcc -O2 app.c -o app && ./app\n"
                "hone report --annotate app.c\n"
                "# Build again, with the counts as hints\n"
                "hone cc --use hone.prof gcc -O2 app.c -o app.fast\n",
    .manual = "cc.md",
    .run = run,
};
