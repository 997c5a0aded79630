#include "study/coverage.h"

#include <string.h>

#include "base/hash.h"
#include "profile/counts.h"

enum { LINE_BITS = 32 };

static void cover(Covered *covered, uint64_t count)
{
    covered->all++;
    covered->run += count > 0;
}

static void add_covered(Covered *sum, Covered part)
{
    sum->all += part.all;
    sum->run += part.run;
}

static void add_totals(CoverageTotals *sum, const CoverageTotals *part)
{
    add_covered(&sum->lines, part->lines);
    add_covered(&sum->regions, part->regions);
    add_covered(&sum->branches, part->branches);
    add_covered(&sum->functions, part->functions);
    add_covered(&sum->macro_regions, part->macro_regions);
    add_covered(&sum->macro_branches, part->macro_branches);
    sum->not_measured += part->not_measured;
    sum->cost = count_sum(sum->cost, part->cost);
}

/* Something that starts on a line. */
typedef struct {
    uint64_t line; /* in a file other than the home, with that file's number above it */
    uint32_t column;
    bool is_branch, is_in_macro;
    uint64_t count, cost;
} Start;

typedef VEC(Start) Starts;

static int compare_starts(const void *left, const void *right)
{
    const Start *a = left, *b = right;
    int order = compare_numbers(a->line, b->line);
    order = order ? order : compare_numbers(a->column, b->column);
    order = order ? order : a->is_branch - b->is_branch;
    return order ? order : compare_numbers(b->count, a->count);
}

static Start start_of(SourceSpan span, uint32_t home, bool is_in_macro)
{
    return (Start){(uint64_t)(span.file ^ home) << LINE_BITS | span.line, span.column,
                   .is_in_macro = is_in_macro};
}

static void add_starts(Starts *starts, const CodeSum *code, uint32_t home, Arena *arena)
{
    VEC_EACH (region, &code->regions) {
        Start start = start_of(region->span, home, region->is_in_macro);
        start.count = start.cost = region->count;
        vec_push(arena, starts, start);
    }
    VEC_EACH (branch, &code->branches) {
        Start start = start_of(branch->span, home, branch->is_in_macro);
        start.is_branch = true;
        start.count = branch_runs(branch);
        vec_push(arena, starts, start);
    }
}

/* `starts` has the functions' entries. A branch counts only where it comes first on its line: it is
 * then in a region that began further up, and may have run though nothing after it did. */
static CoveredLines find_lines(Starts starts, const CodeSum *code, uint32_t home, Arena *arena)
{
    add_starts(&starts, code, home, arena);
    vec_sort(&starts, compare_starts);
    CoveredLines lines = {0};
    for (uint32_t i = 0; i < starts.count;) {
        CoveredLine line = {.line = starts.items[i].line};
        bool has_count = false;
        for (; i < starts.count && starts.items[i].line == line.line; i++) {
            const Start *start = &starts.items[i];
            line.cost = count_sum(line.cost, start->cost);
            if (start->is_in_macro || (start->is_branch && has_count))
                continue;
            line.count = MAX(line.count, start->count);
            has_count = true;
        }
        if (has_count)
            vec_push(arena, &lines, line);
    }
    return lines;
}

static void total_code(CoverageTotals *totals, const CodeSum *code, const CoveredLines *lines)
{
    VEC_EACH (line, lines)
        cover(&totals->lines, line->count);
    VEC_EACH (region, &code->regions) {
        cover(&totals->regions, region->count);
        if (region->is_in_macro)
            cover(&totals->macro_regions, region->count);
        totals->cost = count_sum(totals->cost, region->count);
    }
    VEC_EACH (branch, &code->branches)
        VEC_EACH (arm, &branch->arms) {
            cover(&totals->branches, arm->count);
            if (branch->is_in_macro)
                cover(&totals->macro_branches, arm->count);
        }
}

CoverageTotals function_totals(const SummedFunction *function, Arena *scratch)
{
    CoverageTotals totals = {.not_measured = function->reason != NULL};
    if (function->reason)
        return totals;
    Starts entry = {0};
    vec_push(scratch, &entry, (Start){function->span.line, .count = function->calls});
    CoveredLines lines = find_lines(entry, &function->code, function->span.file, scratch);
    cover(&totals.functions, function->calls);
    total_code(&totals, &function->code, &lines);
    return totals;
}

/* Variants have the same span or nearly, but so have all the functions that one macro makes. */
static void add_entry(CoveredFile *file, const SummedFunction *function, uint64_t key,
                      IndexMap *entries, CodeAdder *adder)
{
    uint32_t index = map_get(entries, key);
    if (index >= file->entries.count) {
        index = file->entries.count;
        map_put(&adder->own, entries, key, index);
        vec_push(adder->arena, &file->entries,
                 (CoveredEntry){function->name, .line = function->span.line});
    }
    file->entries.items[index].calls = count_sum(file->entries.items[index].calls, function->calls);
}

static void deal_out_functions(const SourceSum *sum, const CoverageChoice *choice,
                               CoveredFile *files, Arena *arena)
{
    CodeAdder adder = {.arena = arena};
    IndexMap entries = {0};
    VEC_EACH (function, &sum->functions) {
        CoveredFile *home = &files[function->span.file];
        if (!patterns_match(&choice->functions, function->name) ||
            (choice->home && choice->home != &sum->files.items[function->span.file]))
            continue;
        vec_push(arena, &home->functions, function);
        home->totals.not_measured += function->reason != NULL;
        if (function->reason)
            continue;
        uint64_t owner =
            hash_numbers(function->span.file, function->span.line, hash_text(function->name));
        add_entry(home, function, owner, &entries, &adder);
        adder_begin(&adder, owner);
        VEC_EACH (region, &function->code.regions)
            add_region_by_place(&adder, &files[region->span.file].code, region);
        VEC_EACH (branch, &function->code.branches)
            add_branch_by_place(&adder, &files[branch->span.file].code, branch);
    }
    adder_free(&adder);
}

static int compare_regions(const void *left, const void *right)
{
    const SourceRegion *a = left, *b = right;
    int order = compare_source_spans(&a->span, &b->span);
    order = order ? order : a->is_in_macro - b->is_in_macro;
    order = order ? order : compare_numbers(a->block, b->block);
    return order ? order : compare_numbers(a->key, b->key);
}

static int compare_branches(const void *left, const void *right)
{
    const SourceBranch *a = left, *b = right;
    int order = compare_source_spans(&a->span, &b->span);
    order = order ? order : a->is_in_macro - b->is_in_macro;
    order = order ? order : compare_numbers(a->arms.items->edge, b->arms.items->edge);
    return order ? order : compare_numbers(a->key, b->key);
}

static int compare_paths(const void *left, const void *right)
{
    const CoveredFile *a = left, *b = right;
    return strcmp(a->source->path, b->source->path);
}

static void finish_file(CoveredFile *file, Arena *arena)
{
    vec_sort(&file->code.regions, compare_regions);
    vec_sort(&file->code.branches, compare_branches);
    Arena scratch = {0};
    Starts entries = {0};
    VEC_EACH (entry, &file->entries) {
        cover(&file->totals.functions, entry->calls);
        vec_push(&scratch, &entries, (Start){entry->line, .count = entry->calls});
    }
    file->lines = find_lines(entries, &file->code, file->number, &scratch);
    vec_keep(arena, &file->lines);
    arena_free(&scratch);
    total_code(&file->totals, &file->code, &file->lines);
}

Coverage cover_source(const SourceSum *sum, CoverageChoice choice, Arena *arena)
{
    Coverage coverage = {.sum = sum};
    CoveredFile *files = arena_array(arena, CoveredFile, sum->files.count);
    deal_out_functions(sum, &choice, files, arena);
    for (uint32_t i = 0; i < sum->files.count; i++) {
        CoveredFile *file = &files[i];
        file->source = &sum->files.items[i];
        file->number = i;
        if (!patterns_match_file(&choice.files, file->source->path))
            continue;
        coverage.has_file = true;
        bool has_news = file->source->reason || file->source->left_out;
        if (!file->functions.count && !file->code.regions.count &&
            (!has_news || choice.functions.count))
            continue;
        finish_file(file, arena);
        add_totals(&coverage.totals, &file->totals);
        coverage.caveats |= file->source->caveats;
        vec_push(arena, &coverage.files, *file);
    }
    vec_sort(&coverage.files, compare_paths);
    return coverage;
}

const CoveredLine *covered_line(const CoveredFile *file, uint32_t line)
{
    uint32_t index = vec_count_below(&file->lines, line);
    bool is_there = index < file->lines.count && file->lines.items[index].line == line;
    return is_there ? &file->lines.items[index] : NULL;
}

uint64_t branch_runs(const SourceBranch *branch)
{
    uint64_t runs = 0;
    VEC_EACH (arm, &branch->arms)
        runs = count_sum(runs, arm->count);
    return runs;
}
