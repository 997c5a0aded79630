/* lcov_source.c - source counts in a tracefile. */
#include "formats/tracefile.h"
#include "report/coverage_words.h"

/* genhtml drops the branches of a line that has no count, as of a macro in the middle of a long
 * statement, so those go on the nearest line above that has one. */
static uint32_t line_for_branch(const CoveredFile *file, const SourceBranch *branch)
{
    uint32_t begun = vec_count_below(&file->lines, (uint64_t)branch->span.line + 1);
    return (uint32_t)file->lines.items[begun ? begun - 1 : 0].line;
}

/* A tracefile has no field for a column, but any number may name a block. Branches that start at
 * one place, as in a macro, are one block. Those from another line are block 0. */
static void trace_branch(TracedFile *traced, const CoveredFile *file, const SourceBranch *branch,
                         Arena *scratch)
{
    TracedWay way = {line_for_branch(file, branch), .was_reached = branch_runs(branch) > 0};
    way.block = way.line == branch->span.line ? branch->span.column : 0;
    const TracedWay *last = traced->ways.count ? &vec_last(&traced->ways) : NULL;
    if (last && last->line == way.line && last->block == way.block)
        way.way = last->way + 1;
    VEC_EACH (arm, &branch->arms) {
        way.count = arm->count;
        vec_push(scratch, &traced->ways, way);
        way.way++;
    }
}

static void trace_file(const CoveredFile *file, const char *path, FILE *out, Arena *scratch)
{
    TracedFile traced = {
        path, {file->entries.items, .count = file->entries.count}, .lines = file->lines};
    VEC_EACH (branch, &file->code.branches)
        trace_branch(&traced, file, branch, scratch);
    write_traced_file(&traced, out, scratch);
}

static void tell_of_gaps(Study *study, const Coverage *coverage, Arena *arena)
{
    Notes notes = coverage_notes(coverage, arena);
    VEC_EACH (note, &notes)
        study->notify(*note);
    const char *unmeasured = count_unmeasured(coverage, arena);
    if (unmeasured)
        study->notify(arena_printf(arena, "left out what is not measured: %s; hone report says why",
                                   unmeasured));
}

/* genhtml would set the counts of a file that has changed beside the wrong lines. */
bool trace_source_counts(Study *study, const Coverage *coverage, FILE *out, Error *err)
{
    Arena arena = {0}, scratch = {0};
    const char **paths = arena_array(&arena, const char *, coverage->files.count);
    uint32_t changed = 0, written = 0;
    for (uint32_t i = 0; i < coverage->files.count; i++) {
        const CoveredFile *file = &coverage->files.items[i];
        if (file->lines.count && file->source->text_state == TEXT_CHANGED)
            changed++;
        else if (file->lines.count)
            paths[i] = file->source->path;
    }
    tell_of_gaps(study, coverage, &arena);
    if (changed)
        study->notify("files that have changed are left out; see --source-dir");
    find_traced_files(study, paths, coverage->files.count, &arena);
    for (uint32_t i = 0; i < coverage->files.count; i++) {
        if (!paths[i])
            continue;
        trace_file(&coverage->files.items[i], paths[i], out, &scratch);
        arena_reset(&scratch);
        written++;
    }
    arena_free(&scratch);
    arena_free(&arena);
    return written > 0 ||
           error_set(err, "nothing to export: %s",
                     changed ? "the source has changed since it was compiled; build and run it "
                               "again, or name the old source with --source-dir"
                             : "no source code is measured; hone report says why");
}
