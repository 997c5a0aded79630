/* rank_source.c - the tables of source counts, in which a file stands for a module. */
#include "report/coverage_output.h"
#include "report/names.h"
#include "report/places.h"
#include "report/ranking.h"

static void describe_region_runs(const Coverage *coverage, uint64_t cost, bool is_unknown, Row *row)
{
    add_share(row, "share", "share", cost, coverage->sum->cost)->is_unknown = is_unknown;
    add_count(row, "cost", SOURCE_COST_UNIT "s", cost)->is_unknown = is_unknown;
}

static void describe_place(const SummedFile *file, uint32_t line, Row *row)
{
    const char *path = display_text(row->arena, file->path);
    add_text(row, "module", NULL, path);
    add_text(row, "file", NULL, path);
    add_number(row, "line", NULL, line);
    add_text(row, NULL, "line", display_place(file, line, row->arena));
}

static void collect_files(Ranking *ranking)
{
    VEC_EACH (file, &ranking->coverage->files)
        add_candidate(ranking, (Candidate){file->totals.cost, .detail = file});
}

static void describe_file(Ranking *ranking, const Candidate *candidate, Row *row)
{
    const CoveredFile *file = candidate->detail;
    describe_region_runs(ranking->coverage, file->totals.cost, file->source->reason, row);
    describe_totals(&file->totals, true, row);
    add_text(row, "module", "file", display_text(row->arena, file->source->path));
    add_text(row, "reason", "not measured", display_optional(row->arena, file->source->reason));
}

const TableKind SOURCE_FILE_TABLE = {"module", "Source files", "no file has such a function",
                                     collect_files, .describe = describe_file};

static int compare_hottest_first(const void *left, const void *right)
{
    const SummedFunction *a = *(const SummedFunction *const *)left;
    const SummedFunction *b = *(const SummedFunction *const *)right;
    int order = compare_numbers(b->cost, a->cost);
    return order ? order : (a > b) - (a < b);
}

void sort_summed_hottest_first(SummedFunctions *functions)
{
    vec_sort(functions, compare_hottest_first);
}

/* A function that the user names is listed even if it never ran. */
static void collect_functions(Ranking *ranking)
{
    VEC_EACH (file, &ranking->coverage->files)
        VEC_EACH (function, &file->functions)
            if (ranking->selection->functions.count || (*function)->cost || (*function)->calls)
                add_candidate(ranking, (Candidate){(*function)->cost, .detail = *function});
}

void describe_summed_function(const Coverage *coverage, const SummedFunction *function, Row *row)
{
    CoverageTotals totals = function_totals(function, row->arena);
    describe_region_runs(coverage, function->cost, function->reason, row);
    add_count(row, "calls", "calls", function->calls)->is_unknown = function->reason;
    describe_totals(&totals, false, row);
    add_text(row, "function", "function", display_text(row->arena, function->name));
    describe_place(&coverage->sum->files.items[function->span.file], function->span.line, row);
    add_text(row, "reason", "not measured", display_optional(row->arena, function->reason));
}

static void describe_function(Ranking *ranking, const Candidate *candidate, Row *row)
{
    describe_summed_function(ranking->coverage, candidate->detail, row);
}

const TableKind SOURCE_FUNCTION_TABLE = {"function", "Functions",
                                         "no such function was seen to run", collect_functions,
                                         .describe = describe_function};

static void collect_lines(Ranking *ranking)
{
    VEC_EACH (file, &ranking->coverage->files)
        VEC_EACH (line, &file->lines)
            if (line->count > 0)
                add_candidate(ranking, (Candidate){line->cost, file->number, .detail = line});
}

static void describe_line(Ranking *ranking, const Candidate *candidate, Row *row)
{
    const CoveredLine *line = candidate->detail;
    const SummedFile *file = &ranking->coverage->sum->files.items[candidate->module];
    const char *text = file->text_state == TEXT_CURRENT
                           ? cached_source_line(&ranking->sources, file->path, (uint32_t)line->line)
                           : NULL;
    const char *shown = text ? display_source(row->arena, text) : NULL;
    describe_region_runs(ranking->coverage, line->cost, false, row);
    add_count(row, "count", "count", line->count);
    describe_place(file, (uint32_t)line->line, row);
    add_text(row, "text", NULL, shown);
    add_text(row, NULL, "source", shown ? shown + strspn(shown, " ") : NULL);
}

const TableKind SOURCE_LINE_TABLE = {"line", "Source lines", "no such line was seen to run",
                                     collect_lines, .describe = describe_line};
