/* diff_source.c - files pair up by path and then by name, functions by name, and their regions and
 * branches by key if the function has kept its structure. */
#include "report/diff_source.h"

#include <string.h>

#include "base/hash.h"
#include "report/names.h"
#include "report/numbers.h"

/* A row that waits to be sorted. Either side may be NULL. */
typedef struct {
    uint64_t size;
    uint32_t sequence;
    const CoveredFile *files[SIDE_COUNT];
    const SummedFunction *functions[SIDE_COUNT];
    Side side; /* the last that has the function */

    /* For a region or an arm, as the later side has it. */
    SourceSpan span;
    const char *kind;
    bool is_in_macro;
} Change;

typedef struct {
    Coverage sides[SIDE_COUNT];
    VEC(Change) changes[SOURCE_TABLES];
    uint32_t unmeasured, reshaped;
    CodeAdder adder;
    Arena *arena, scratch;
} Differ;

static void add_change(Differ *differ, int table, Change change)
{
    change.sequence = differ->changes[table].count;
    vec_push(differ->arena, &differ->changes[table], change);
}

static uint64_t distance(uint64_t a, uint64_t b)
{
    return a > b ? a - b : b - a;
}

/* Gives whether the counts differ. */
static bool compare_counts(Differ *differ, Change place, uint64_t old, uint64_t new)
{
    place.size = MAX(old, new);
    if (!old != !new)
        add_change(differ, new ? SOURCE_GAINED : SOURCE_LOST, place);
    return old != new;
}

static bool compare_code(Differ *differ, Change place)
{
    const CodeSum *old = &place.functions[SIDE_OLD]->code, *new = &place.functions[SIDE_NEW]->code;
    uint64_t owner = (uintptr_t)old;
    bool differs = false;
    adder_begin(&differ->adder, owner);
    learn_keys(&differ->adder, old);
    adder_begin(&differ->adder, owner);
    VEC_EACH (region, &new->regions) {
        const SourceRegion *before = region_by_key(&differ->adder, old, region);
        place.span = region->span;
        place.kind = region_kind_name(region->kind);
        place.is_in_macro = region->is_in_macro;
        differs |= before && compare_counts(differ, place, before->count, region->count);
    }
    VEC_EACH (branch, &new->branches) {
        const SourceBranch *before = branch_by_key(&differ->adder, old, branch);
        for (uint32_t i = 0; before && i < branch->arms.count; i++) {
            const SourceArm *arm = &branch->arms.items[i];
            place.span = arm->span;
            place.kind = branch->is_switch ? "case" : i == 0 ? "true" : "false";
            place.is_in_macro = branch->is_in_macro;
            differs |= compare_counts(differ, place, before->arms.items[i].count, arm->count);
        }
    }
    return differs;
}

static uint64_t cost_of(const SummedFunction *function)
{
    return function ? function->cost : 0;
}

static bool is_unmeasured(const SummedFunction *function)
{
    return function && function->reason;
}

static void compare_functions(Differ *differ, Change change)
{
    const SummedFunction *old = change.functions[SIDE_OLD], *new = change.functions[SIDE_NEW];
    const CoveredFile *other = change.files[old ? SIDE_NEW : SIDE_OLD];
    if (is_unmeasured(old) || is_unmeasured(new) || (other && other->source->reason)) {
        differ->unmeasured += (old && !old->reason) || (new && !new->reason);
        return;
    }
    bool is_comparable = old && new && old->hash == new->hash;
    differ->reshaped += old && new && !is_comparable;
    change.side = new ? SIDE_NEW : SIDE_OLD;
    change.size = distance(cost_of(old), cost_of(new));
    if (!is_comparable || compare_code(differ, change) || change.size || old->calls != new->calls)
        add_change(differ, SOURCE_FUNCTIONS, change);
}

static uint64_t key_of_name(const void *files, Side side, uint32_t index)
{
    return hash_text(((const CoveredFile *const *)files)[side]->functions.items[index]->name);
}

static uint64_t key_of_structure(const void *files, Side side, uint32_t index)
{
    return hash_numbers(key_of_name(files, side, index),
                        ((const CoveredFile *const *)files)[side]->functions.items[index]->hash);
}

static Pairing pair_functions(const CoveredFile *const files[SIDE_COUNT], Arena *arena)
{
    const CoveredFile *old = files[SIDE_OLD], *new = files[SIDE_NEW];
    Pairing pairing =
        pairing_start(old ? old->functions.count : 0, new ? new->functions.count : 0, arena);
    pair_by_key(&pairing, PAIR_FIRST_ONES, key_of_structure, files);
    pair_by_key(&pairing, PAIR_FIRST_ONES, key_of_name, files);
    return pairing;
}

static const CoverageTotals *totals_of(const CoveredFile *file)
{
    static const CoverageTotals nothing;
    return file ? &file->totals : &nothing;
}

static void compare_files(Differ *differ, const CoveredFile *old, const CoveredFile *new)
{
    Change change = {.files = {old, new}};
    Pairing pairing = pair_functions(change.files, &differ->scratch);
    uint32_t before = differ->changes[SOURCE_FUNCTIONS].count;
    for (uint32_t i = 0; i < pairing.counts[SIDE_NEW] && new; i++) {
        uint32_t partner = pairing.partners[SIDE_NEW][i];
        change.functions[SIDE_OLD] =
            old && partner != NO_INDEX ? old->functions.items[partner] : NULL;
        change.functions[SIDE_NEW] = new->functions.items[i];
        compare_functions(differ, change);
    }
    for (uint32_t i = 0; old && i < old->functions.count; i++)
        if (!is_paired(&pairing, SIDE_OLD, i))
            compare_functions(
                differ, (Change){.files = {old, new}, .functions = {old->functions.items[i]}});
    arena_reset(&differ->scratch);
    change.size = distance(totals_of(old)->regions.run, totals_of(new)->regions.run);
    if (change.size || differ->changes[SOURCE_FUNCTIONS].count > before)
        add_change(differ, SOURCE_FILES, change);
}

static uint64_t key_of_path(const void *sides, Side side, uint32_t index)
{
    return hash_text(((const Coverage *)sides)[side].files.items[index].source->path);
}

static uint64_t key_of_file_name(const void *sides, Side side, uint32_t index)
{
    return hash_text(basename(((const Coverage *)sides)[side].files.items[index].source->path));
}

static void compare_sides(Differ *differ)
{
    const Coverage *old = &differ->sides[SIDE_OLD], *new = &differ->sides[SIDE_NEW];
    Pairing pairing = pairing_start(old->files.count, new->files.count, differ->arena);
    pair_by_key(&pairing, PAIR_UNIQUE, key_of_path, differ->sides);
    pair_by_key(&pairing, PAIR_UNIQUE, key_of_file_name, differ->sides);
    for (uint32_t i = 0; i < new->files.count; i++) {
        uint32_t partner = pairing.partners[SIDE_NEW][i];
        compare_files(differ, partner == NO_INDEX ? NULL : &old->files.items[partner],
                      &new->files.items[i]);
    }
    for (uint32_t i = 0; i < old->files.count; i++)
        if (!is_paired(&pairing, SIDE_OLD, i))
            compare_files(differ, &old->files.items[i], NULL);
}

static void describe_both(Covered a, Covered b, const char *name, Row *row)
{
    Arena *arena = row->arena;
    add_count(row, arena_printf(arena, "%s_a", name), NULL, a.all);
    add_count(row, arena_printf(arena, "%s_b", name), NULL, b.all);
    add_count(row, arena_printf(arena, "%s_run_a", name), NULL, a.run);
    add_count(row, arena_printf(arena, "%s_run_b", name), NULL, b.run);
    add_text(row, NULL, name,
             arena_printf(arena, "%s/%s -> %s/%s", grouped(arena, a.run), grouped(arena, a.all),
                          grouped(arena, b.run), grouped(arena, b.all)));
}

void describe_both_totals(const CoverageTotals *a, const CoverageTotals *b, Row *row)
{
    describe_both(a->lines, b->lines, "lines", row);
    describe_both(a->regions, b->regions, "regions", row);
    describe_both(a->branches, b->branches, "branches", row);
    describe_both(a->functions, b->functions, "functions", row);
}

static const char *presence(const void *old, const void *new)
{
    return !old ? "only in B" : !new ? "only in A" : NULL;
}

static void describe_file(const Differ *differ, const Change *change, Row *row)
{
    (void)differ;
    const CoveredFile *old = change->files[SIDE_OLD], *new = change->files[SIDE_NEW];
    describe_both_totals(totals_of(old), totals_of(new), row);
    add_text(row, "file", "file", display_text(row->arena, (new ? new : old)->source->path));
    add_text(row, "remark", "", presence(old, new));
}

static void describe_function(const Differ *differ, const Change *change, Row *row)
{
    (void)differ;
    const SummedFunction *old = change->functions[SIDE_OLD], *new = change->functions[SIDE_NEW];
    const SummedFunction *function = change->functions[change->side];
    const SummedFile *file = change->files[change->side]->source;
    add_count(row, "cost_a", SOURCE_COST_UNIT "s A", cost_of(old))->is_unknown = !old;
    add_count(row, "cost_b", SOURCE_COST_UNIT "s B", cost_of(new))->is_unknown = !new;
    add_count(row, "calls_a", "calls A", old ? old->calls : 0)->is_unknown = !old;
    add_count(row, "calls_b", "calls B", new ? new->calls : 0)->is_unknown = !new;
    add_text(row, "function", "function", display_text(row->arena, function->name));
    add_text(row, "file", NULL, display_text(row->arena, file->path));
    add_number(row, "line", NULL, function->span.line);
    add_text(row, NULL, "line", display_place(file, function->span.line, row->arena));
    add_text(row, "remark", "",
             old && new && old->hash != new->hash ? "structure changed" : presence(old, new));
}

static void describe_region(const Differ *differ, const Change *change, Row *row)
{
    Arena *arena = row->arena;
    SourceSpan span = change->span;
    const SummedFile *file = &differ->sides[SIDE_NEW].sum->files.items[span.file];
    add_count(row, "count", "count", change->size);
    add_text(row, "file", NULL, display_text(arena, file->path));
    add_number(row, "line", NULL, span.line);
    add_number(row, "column", NULL, span.column);
    add_text(row, NULL, "place",
             arena_printf(arena, "%s:%u", display_place(file, span.line, arena), span.column));
    add_text(row, "kind", "kind", change->kind);
    add_text(row, "function", "function", display_text(arena, change->functions[SIDE_NEW]->name));
    add_field(row, "in_macro", NULL, FIELD_FLAG)->number = change->is_in_macro;
    add_text(row, NULL, "", change->is_in_macro ? "in a macro" : NULL);
}

static const struct {
    const char *key, *title;
    void (*describe)(const Differ *differ, const Change *change, Row *row);
} TABLES[SOURCE_TABLES] = {
    [SOURCE_FILES] = {"changed_files", "Source files", describe_file},
    [SOURCE_FUNCTIONS] = {"changed_functions", "Source functions", describe_function},
    [SOURCE_GAINED] = {"coverage_gained", "Regions and branches that ran only in B",
                       describe_region},
    [SOURCE_LOST] = {"coverage_lost", "Regions and branches that ran only in A", describe_region},
};

static int compare_largest_first(const void *left, const void *right)
{
    const Change *a = left, *b = right;
    int order = compare_numbers(b->size, a->size);
    return order ? order : compare_numbers(a->sequence, b->sequence);
}

static SourceDiffTable make_table(Differ *differ, int kind, uint32_t top)
{
    SourceDiffTable table = {TABLES[kind].key, TABLES[kind].title,
                             .count = differ->changes[kind].count};
    vec_sort(&differ->changes[kind], compare_largest_first);
    for (uint32_t i = 0; i < MIN(table.count, top); i++) {
        vec_push(differ->arena, &table.rows, (Row){.arena = differ->arena});
        TABLES[kind].describe(differ, &differ->changes[kind].items[i], &vec_last(&table.rows));
    }
    return table;
}

static Notes collect_notes(const Differ *differ, Arena *arena)
{
    Notes notes = {0};
    if (differ->unmeasured)
        vec_push(arena, &notes,
                 arena_printf(arena, "left out %s that only one profile measured",
                              counted(arena, differ->unmeasured, "source function")));
    if (differ->reshaped)
        vec_push(arena, &notes,
                 arena_printf(arena, "regions are not compared in %s whose structure changed",
                              counted(arena, differ->reshaped, "function")));
    for (Side side = SIDE_OLD; side < SIDE_COUNT; side++) {
        Notes own = coverage_notes(&differ->sides[side], arena);
        VEC_EACH (note, &own)
            vec_push(arena, &notes, arena_printf(arena, "%c: %s", 'A' + side, *note));
    }
    return notes;
}

SourceDiff diff_source(const Study studies[SIDE_COUNT], const DiffOptions *options, Arena *arena)
{
    Differ differ = {.arena = arena};
    SourceDiff diff = {0};
    CoverageChoice choice = {options->modules, .functions = options->functions};
    for (Side side = SIDE_OLD; side < SIDE_COUNT; side++) {
        differ.sides[side] = cover_source(&studies[side].source, choice, arena);
        diff.totals[side] = differ.sides[side].totals;
        diff.has_file |= differ.sides[side].has_file;
        diff.has_function |= differ.sides[side].files.count > 0;
    }
    compare_sides(&differ);
    for (int kind = 0; kind < SOURCE_TABLES; kind++)
        diff.tables[kind] = make_table(&differ, kind, options->top);
    diff.notes = collect_notes(&differ, arena);
    adder_free(&differ.adder);
    arena_free(&differ.scratch);
    return diff;
}
