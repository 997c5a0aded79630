/* coverage_text.c - the overview of source counts that people read. */
#include "report/coverage_output.h"
#include "report/names.h"
#include "report/numbers.h"

/* The length of the folder, with its slash, that all files are in. */
static size_t common_folder(const Coverage *coverage)
{
    const char *first = coverage->files.items->source->path;
    const char *last = vec_last(&coverage->files).source->path;
    size_t length = 0;
    for (size_t i = 0; first[i] && first[i] == last[i]; i++)
        length = first[i] == '/' ? i + 1 : length;
    return length > 1 ? length : 0;
}

static void add_totals_row(Rows *rows, const CoverageTotals *totals, const char *name, Arena *arena)
{
    Row row = {.arena = arena};
    describe_totals(totals, true, &row);
    add_text(&row, NULL, "file", name);
    vec_push(arena, rows, row);
}

static int compare_most_missed_first(const void *left, const void *right)
{
    const CoveredFile *a = *(const CoveredFile *const *)left;
    const CoveredFile *b = *(const CoveredFile *const *)right;
    int order = compare_numbers(b->totals.regions.all - b->totals.regions.run,
                                a->totals.regions.all - a->totals.regions.run);
    return order ? order : (a > b) - (a < b);
}

static void print_files(const Coverage *coverage, size_t folder, uint32_t top, Arena *arena,
                        FILE *out)
{
    VEC(const CoveredFile *) files = {0};
    VEC_EACH (file, &coverage->files)
        if (file->lines.count)
            vec_push(arena, &files, file);
    if (files.count == 0)
        return;
    if (files.count > top)
        vec_sort(&files, compare_most_missed_first);
    Rows rows = {0};
    for (uint32_t i = 0; i < MIN(files.count, top); i++)
        add_totals_row(&rows, &files.items[i]->totals,
                       display_text(arena, files.items[i]->source->path + folder), arena);
    if (files.count > top)
        add_totals_row(&rows, &(CoverageTotals){0},
                       arena_printf(arena, "(%s, with no more missed regions than these)",
                                    counted(arena, files.count - top, "other file")),
                       arena);
    add_totals_row(&rows, &coverage->totals, "(total)", arena);
    fputc('\n', out);
    print_rows(&rows, out);
    Covered regions = coverage->totals.macro_regions, arms = coverage->totals.macro_branches;
    if (regions.all || arms.all)
        fprintf(out, "  Of these, inside macros: %s/%s regions and %s/%s branches.\n",
                grouped(arena, regions.run), grouped(arena, regions.all), grouped(arena, arms.run),
                grouped(arena, arms.all));
}

static void print_hottest(const Coverage *coverage, uint32_t top, Arena *arena, FILE *out)
{
    SummedFunctions functions = {0};
    VEC_EACH (file, &coverage->files)
        VEC_EACH (function, &file->functions)
            if ((*function)->cost || (*function)->calls)
                vec_push(arena, &functions, *function);
    sort_summed_hottest_first(&functions);
    Rows rows = {0};
    for (uint32_t i = 0; i < MIN(functions.count, top); i++) {
        vec_push(arena, &rows, (Row){.arena = arena});
        describe_summed_function(coverage, functions.items[i], &vec_last(&rows));
    }
    if (rows.count == 0)
        return;
    fputc('\n', out);
    print_rows(&rows, out);
    if (functions.count > top)
        fprintf(out, "  (%s)\n", counted(arena, functions.count - top, "more function"));
}

static const char *not_measured_line(const char *what, const char *reason, Arena *arena)
{
    return arena_printf(arena, "    %s: %s\n", what, display_text(arena, reason));
}

/* Whole files come first, since they hide the most. */
static void print_not_measured(const Coverage *coverage, size_t folder, uint32_t top, Arena *arena,
                               FILE *out)
{
    Notes lines = {0};
    VEC_EACH (file, &coverage->files)
        if (file->source->reason)
            vec_push(arena, &lines,
                     not_measured_line(display_text(arena, file->source->path + folder),
                                       file->source->reason, arena));
    VEC_EACH (file, &coverage->files)
        VEC_EACH (each, &file->functions) {
            const SummedFunction *function = *each;
            if (!function->reason)
                continue;
            const char *what =
                arena_printf(arena, "%s (%s)", display_text(arena, function->name),
                             display_place(file->source, function->span.line, arena));
            vec_push(arena, &lines, not_measured_line(what, function->reason, arena));
        }
    if (lines.count > 0)
        fputs("\n  Not measured, and so in none of the totals:\n", out);
    for (uint32_t i = 0; i < MIN(lines.count, top); i++)
        fputs(lines.items[i], out);
    if (lines.count > top)
        fprintf(out, "    and %s more, which --json lists\n", grouped(arena, lines.count - top));
}

void print_coverage_overview(const Coverage *coverage, uint32_t top, FILE *out)
{
    if (coverage->files.count == 0) {
        fputs("The source files have no functions.\n", out);
        return;
    }
    Arena arena = {0};
    size_t folder = common_folder(coverage);
    const char *path =
        arena_printf(&arena, "%.*s", (int)folder, coverage->files.items->source->path);
    fprintf(out, "Source files%s%s\n", folder ? " in " : "", display_text(&arena, path));
    fprintf(out, "  %s in %s\n", counted(&arena, coverage->totals.cost, SOURCE_COST_UNIT),
            counted(&arena, coverage->files.count, "file"));
    fputs("  Mode " SOURCE_MODE ": " SOURCE_MODE_MEANING ".\n", out);
    Notes notes = coverage_notes(coverage, &arena);
    VEC_EACH (note, &notes)
        fprintf(out, "  Note: %s.\n", *note);
    print_files(coverage, folder, top, &arena, out);
    print_hottest(coverage, top, &arena, out);
    print_not_measured(coverage, folder, top, &arena, out);
    arena_free(&arena);
}
