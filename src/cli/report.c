#include "report/report.h"

#include <string.h>
#include <sys/stat.h>

#include "base/output.h"
#include "cli/commands.h"
#include "cli/files.h"
#include "cli/messages.h"
#include "report/html.h"
#include "report/numbers.h"

enum { DEFAULT_TOP = 20, MOST_NOTICES = 3 };

/* A program may have dozens of libraries, and none with debug information. */
static uint32_t notice_count;

static void tell_if_early(const char *line)
{
    if (notice_count++ < MOST_NOTICES)
        say_line(line);
}

static void close_study(Study *study)
{
    if (notice_count > MOST_NOTICES)
        say("and %s; --module shows those of one module",
            counted(&study->arena, notice_count - MOST_NOTICES, "more notice"));
    study_close(study);
}

static bool parse_options(const Arguments *arguments, ReportOptions *options, Arena *arena,
                          Error *err)
{
    *options = (ReportOptions){.modules = arguments->modules,
                               .functions = arguments->functions,
                               .annotate = arguments->annotate,
                               .top = arguments->json ? ALL_ROWS : DEFAULT_TOP,
                               .as_json = arguments->json};
    return (!arguments->top || parse_count("--top", arguments->top, &options->top, err)) &&
           (parse_table_kinds(&arguments->tables, &options->tables, arena, err) || is_misuse());
}

static bool write_page(const Arguments *arguments, Error *err)
{
    const char *profile = profile_path_or_default(arguments->file);
    PageOptions options = {basename(profile), arguments->modules, arguments->functions,
                           arguments->optimized};
    Study study;
    Output output = {0};
    if (arguments->json || arguments->top || arguments->annotate || arguments->tables.count)
        return misuse(err, "--html does not go with --by, --annotate, --json or --top");
    if (!check_data_output(arguments->html, profile, err) ||
        !study_open(&study, profile, arguments->search, tell_if_early, err))
        return false;
    bool ok = output_open(&output, arguments->html, DEFFILEMODE, err) &&
              report_html(&study, &options, output.file, err) && output_commit(&output, err);
    output_discard(&output);
    close_study(&study);
    return ok;
}

static bool run(const Arguments *arguments, Error *err)
{
    if (arguments->html)
        return write_page(arguments, err);
    if (arguments->optimized)
        return misuse(err, "--optimized goes only with --html");
    Arena arena = {0};
    ReportOptions options;
    Study study;
    bool ok = parse_options(arguments, &options, &arena, err) &&
              study_open(&study, profile_path_or_default(arguments->file), arguments->search,
                         tell_if_early, err);
    if (ok) {
        ok = report_write(&study, &options, stdout, err);
        close_study(&study);
    }
    arena_free(&arena);
    return ok;
}

static void list_tables(Choices *choices, Arena *arena)
{
    for (const TableKind *const *kind = ALL_TABLES; *kind; kind++)
        vec_push(arena, choices, (Choice){(*kind)->name, NULL});
}

static const Option OPTIONS[] = {
    {FIELD(tables), "by", "TABLE,...", "these tables instead", .list = list_tables},
    {FIELD(annotate), "annotate", "NAME",
     "one function's source and disassembly, with counts; or its address, or a source file from "
     "'hone cc'"},
    {FIELD(json), "json", NULL, "tables or annotated code as JSON"},
    {FIELD(html), "html", "OUT",
     "write one web page, with code, graphs, stacks, coverage and layout"},
    {FIELD(optimized), "optimized", "FILE",
     "for the page: show this file's layout, not the one hone would give"},
    {FIELD(top), "top", "N", "how many rows to show (20; in JSON, all)", 'n'},
    {FIELD(modules), "module", "GLOB", "only these modules or source files"},
    {FIELD(functions), "function", "GLOB", "only these functions"},
    {0}};

const Command REPORT_COMMAND = {
    .name = "report",
    .summary = "show a profile as tables, code or a web page",
    .usage = "hone report [PROFILE] [--by TABLE,...] [--annotate FUNCTION] [--json]\n"
             "hone report [PROFILE] --html OUT [--optimized FILE]\n",
    .description =
        "Shows each module's hottest functions, and those that were left in place, with the "
        "reasons; from 'hone cc', the coverage of each source file. PROFILE is $HONE_PROFILE or "
        "hone.prof unless you name it.",
    .syntax = {{{"Options", OPTIONS}, {SEARCH_TITLE, SEARCH_OPTIONS}}, ONE_FILE},
    .examples = "hone record -- sort -o sorted /etc/passwd\n"
                "# The hottest functions, and then the five hottest loops and calls\n"
                "hone report\n"
                "hone report --by loop,call --top 5\n"
                "# One function's code, with counts\n"
                "hone report --module 'libc.so*' --annotate malloc\n"
                "# All of it on a web page\n"
                "hone report --html report.html\n",
    .manual = "reports.md",
    .run = run,
};
