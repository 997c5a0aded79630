#include "report/coverage_words.h"

#include <inttypes.h>
#include <string.h>

#include "profile/format.h"
#include "report/names.h"
#include "report/numbers.h"

uint32_t coverage_caveats(const Coverage *coverage, Caveat caveats[MAX_CAVEATS])
{
    ProfileModule like = {.cut_off = coverage->caveats & CAVEAT_CUT_OFF,
                          .counters_shared = coverage->caveats & CAVEAT_COUNTERS_SHARED,
                          .counts_lost = coverage->caveats & CAVEAT_COUNTS_LOST};
    return module_caveats(&like, caveats);
}

static const char *left_out_text(uint64_t count, Arena *arena)
{
    return arena_printf(arena, "left out %s of other versions, whose structure has changed",
                        counted(arena, count, "function"));
}

Notes file_notes(const SummedFile *file, Arena *arena)
{
    Notes notes = {0};
    if (file->reason)
        vec_push(arena, &notes,
                 arena_printf(arena, "not measured: %s", display_text(arena, file->reason)));
    if (file->text_state == TEXT_CHANGED)
        vec_push(arena, &notes,
                 "the source has changed since it was compiled, so its text is not shown");
    if (file->text_state == TEXT_MISSING)
        vec_push(arena, &notes, "the source was not found; see --source-dir");
    if (file->left_out)
        vec_push(arena, &notes, left_out_text(file->left_out, arena));
    return notes;
}

typedef struct {
    const SummedFile *first;
    uint32_t count;
} Examples;

static void add_example(Examples *examples, const SummedFile *file, bool applies)
{
    if (applies && examples->count++ == 0)
        examples->first = file;
}

static void add_note(Notes *notes, Examples examples, const char *text, Arena *arena)
{
    if (examples.count == 0)
        return;
    const char *names = display_text(arena, basename(examples.first->path));
    if (examples.count > 1)
        names = arena_printf(arena, "%s and %s", names,
                             counted(arena, examples.count - 1, "other file"));
    vec_push(arena, notes, arena_printf(arena, "in %s, %s", names, text));
}

Notes coverage_notes(const Coverage *coverage, Arena *arena)
{
    Notes notes = {0};
    Caveat caveats[MAX_CAVEATS];
    for (uint32_t i = 0, count = coverage_caveats(coverage, caveats); i < count; i++)
        vec_push(arena, &notes, caveats[i].text);
    Examples changed = {0}, reshaped = {0};
    uint64_t left_out = 0;
    VEC_EACH (file, &coverage->files) {
        add_example(&changed, file->source, file->source->text_state == TEXT_CHANGED);
        add_example(&reshaped, file->source, file->source->left_out);
        left_out += file->source->left_out;
    }
    add_note(&notes, changed, "the source has changed since it was compiled", arena);
    add_note(&notes, reshaped, left_out_text(left_out, arena), arena);
    return notes;
}

const char *count_unmeasured(const Coverage *coverage, Arena *arena)
{
    uint64_t files = 0, functions = coverage->totals.not_measured;
    VEC_EACH (file, &coverage->files)
        files += file->source->reason != NULL;
    if (!files && !functions)
        return NULL;
    return arena_printf(arena, "%s%s%s", files ? counted(arena, files, "file") : "",
                        files && functions ? " and " : "",
                        functions ? counted(arena, functions, "function") : "");
}

const char *region_kind_name(RegionKind kind)
{
    static const char *const names[] = {[REGION_STATEMENT] = "statement",
                                        [REGION_LOOP_PART] = "loop-part",
                                        [REGION_OPERAND] = "operand",
                                        [REGION_LABEL] = "label"};
    return names[kind];
}

const char *text_state_name(TextState state)
{
    static const char *const names[] = {
        [TEXT_CURRENT] = "current", [TEXT_CHANGED] = "changed", [TEXT_MISSING] = "missing"};
    return names[state];
}

/* "75.0% (3/4)", or NULL for nothing at all. Only everything is 100%. */
static const char *covered_text(Covered covered, Arena *arena)
{
    if (covered.all == 0)
        return NULL;
    double percent = 100 * share_of(covered.run, covered.all);
    percent = covered.run < covered.all ? MIN(percent, 99.9) : percent;
    return arena_printf(arena, "%5.1f%% (%s/%s)", percent, grouped(arena, covered.run),
                        grouped(arena, covered.all));
}

static void describe_covered(Covered covered, const char *name, const char *name_of_run, Row *row)
{
    add_count(row, name, NULL, covered.all);
    add_count(row, name_of_run, NULL, covered.run);
    add_text(row, NULL, name, covered_text(covered, row->arena));
}

void describe_totals(const CoverageTotals *totals, bool with_functions, Row *row)
{
    describe_covered(totals->lines, "lines", "lines_run", row);
    describe_covered(totals->regions, "regions", "regions_run", row);
    describe_covered(totals->branches, "branches", "branches_run", row);
    add_count(row, "macro_regions", NULL, totals->macro_regions.all);
    add_count(row, "macro_regions_run", NULL, totals->macro_regions.run);
    add_count(row, "macro_branches", NULL, totals->macro_branches.all);
    add_count(row, "macro_branches_run", NULL, totals->macro_branches.run);
    if (!with_functions)
        return;
    describe_covered(totals->functions, "functions", "functions_run", row);
    add_count(row, "functions_not_measured", NULL, totals->not_measured);
}

const char *display_place(const SummedFile *file, uint64_t line, Arena *arena)
{
    return arena_printf(arena, "%s:%" PRIu64, display_text(arena, basename(file->path)), line);
}
