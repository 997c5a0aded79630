#include "report/diff.h"

#include "cli/commands.h"

enum { DEFAULT_TOP = 10 };

static bool run(const Arguments *arguments, Error *err)
{
    if (arguments->files.count != SIDE_COUNT)
        return misuse(err, "name two profiles to compare, as in 'hone diff old.prof new.prof'");
    DiffOptions options = {{arguments->files.items[SIDE_OLD], arguments->files.items[SIDE_NEW]},
                           arguments->modules,
                           arguments->functions,
                           arguments->json ? UINT32_MAX : DEFAULT_TOP,
                           arguments->json};
    if (arguments->top && !parse_count("--top", arguments->top, &options.top, err))
        return false;
    Study studies[SIDE_COUNT];
    Side opened = SIDE_OLD;
    /* Binaries and debug information only add names and lines, so their absence is no news. */
    while (opened < SIDE_COUNT && study_open(&studies[opened], options.names[opened],
                                             arguments->search, ignore_notice, err))
        opened++;
    bool ok = opened == SIDE_COUNT && diff_write(studies, &options, stdout, err);
    while (opened > SIDE_OLD)
        study_close(&studies[--opened]);
    return ok;
}

static const Option OPTIONS[] = {
    {FIELD(json), "json", NULL, "write JSON"},
    {FIELD(top), "top", "N", "how many rows of each table to show (10; in JSON, all)", 'n'},
    {FIELD(modules), "module", "GLOB", "only these modules"},
    {FIELD(functions), "function", "GLOB", "only these functions"},
    {BINARY_ROW},
    {DEBUG_DIR_ROW},
    {0}};

const Command DIFF_COMMAND = {
    .name = "diff",
    .summary = "show what changed between two profiles",
    .usage = "hone diff A B [--json]\n",
    .description =
        "Shows what changed from profile A to profile B: what got hotter or colder, appeared or "
        "vanished; calls; the bias of branches; coverage. They may be of different builds.",
    .syntax = {{{"Options", OPTIONS}}, MANY_FILES},
    .examples = "hone record -o quick.prof -- gzip -1 -c /bin/bash > bash.gz\n"
                "hone record -o thorough.prof -- gzip -6 -c /bin/bash > bash.gz\n"
                "# See what the higher level runs more of, in gzip itself\n"
                "hone diff quick.prof thorough.prof --module gzip\n",
    .manual = "merging.md",
    .run = run,
};
