#include "report/diff.h"

#include <math.h>
#include <string.h>

#include "report/diff_rows.h"
#include "report/diff_source.h"
#include "report/facts.h"
#include "report/names.h"
#include "report/numbers.h"

enum { DIFF_VERSION = 1 };

static const struct {
    const char *key, *title;
} TABLES[FINDING_KINDS] = {
    [FOUND_HOTTER] = {"hotter", "Hotter"},
    [FOUND_COLDER] = {"colder", "Colder"},
    [FOUND_APPEARED] = {"appeared", "Appeared: seen to run only in B"},
    [FOUND_VANISHED] = {"vanished", "Vanished: seen to run only in A"},
    [FOUND_CALLS] = {"calls", "Calls to each function"},
    [FOUND_CALL_EDGE] = {"call_edges", "Calls from one function to another"},
    [FOUND_BRANCH] = {"branches", "Branches whose bias changed"},
    [FOUND_GAINED] = {"coverage_gained", "Coverage gained"},
    [FOUND_LOST] = {"coverage_lost", "Coverage lost"},
};

typedef struct {
    Diff diff;
    const DiffOptions *options;
    VEC(const ModulePair *) modules; /* those to show, the most changed first */
    Notes notes;
    SourceDiff source;
    FILE *out;
} Writer;

static const char *explain_modes(const ModulePair *pair)
{
    ProfileMode old = pair->units[SIDE_OLD], new = pair->units[SIDE_NEW];
    if (!pair->is_comparable)
        return "modules with coverage on one side only are left out: " WHY_NOT_COMPARABLE;
    if (pair->only_coverage)
        return "coverage has no heat, calls or bias; counts are of distinct instructions";
    if (old == PROFILE_SAMPLE && new == PROFILE_SAMPLE)
        return "counts are of samples, which give no calls, bias or coverage; small changes may be "
               "chance";
    if (old == PROFILE_SAMPLE || new == PROFILE_SAMPLE)
        return "samples measure time and counts measure instructions, so only shares compare, and "
               "roughly; samples give no calls, bias or coverage";
    if (old != new)
        return "bursts count part of a run, so only shares and bias compare";
    return old == PROFILE_BURST ? "bursts count part of a run, so they give no coverage" : NULL;
}

static void add_note(Writer *writer, const ModulePair *pair, const char *text)
{
    Arena *arena = &writer->diff.arena;
    const char *name = basename(pair->modules[module_side(pair)]->path);
    vec_push(arena, &writer->notes, arena_printf(arena, "%s: %s", display_text(arena, name), text));
}

static void note_modes(Writer *writer)
{
    VEC_EACH (pair, &writer->modules) {
        const char *text = explain_modes(*pair);
        VEC_EACH (note, &writer->notes)
            text = *note == text ? NULL : text;
        if (text)
            vec_push(&writer->diff.arena, &writer->notes, text);
    }
}

static void note_gaps(Writer *writer, const ModulePair *pair)
{
    Arena *arena = &writer->diff.arena;
    if (pair->unmeasured)
        add_note(writer, pair,
                 arena_printf(arena, "left out %s that only one profile measured",
                              counted(arena, pair->unmeasured, "function")));
    if (pair->unmatched)
        add_note(writer, pair,
                 arena_printf(arena, "coverage leaves out %s that only one build has",
                              counted(arena, pair->unmatched, "block")));
    for (Side side = SIDE_OLD; side < SIDE_COUNT; side++) {
        Caveat caveats[MAX_CAVEATS];
        uint32_t count = pair->modules[side] ? module_caveats(pair->modules[side], caveats) : 0;
        for (uint32_t i = 0; i < count; i++)
            add_note(writer, pair, arena_printf(arena, "in %c, %s", 'A' + side, caveats[i].text));
    }
}

static int compare_most_changed_first(const void *left, const void *right)
{
    const ModulePair *a = *(const ModulePair *const *)left, *b = *(const ModulePair *const *)right;
    double lead = fabs(change_of_module_share(a)) - fabs(change_of_module_share(b));
    int order = (lead < 0) - (lead > 0);
    if (order == 0)
        order = compare_numbers(b->costs[SIDE_NEW], a->costs[SIDE_NEW]);
    return order ? order : (a > b) - (a < b);
}

static void list_modules_and_notes(Writer *writer)
{
    bool has_patterns = writer->options->functions.count > 0;
    VEC_EACH (pair, &writer->diff.modules)
        if (pair->is_selected && (!has_patterns || pair->unmeasured || pair->compared[SIDE_OLD] ||
                                  pair->compared[SIDE_NEW]))
            vec_push(&writer->diff.arena, &writer->modules, pair);
    vec_sort(&writer->modules, compare_most_changed_first);
    note_modes(writer);
    VEC_EACH (pair, &writer->modules)
        note_gaps(writer, *pair);
    VEC_EACH (note, &writer->source.notes)
        vec_push(&writer->diff.arena, &writer->notes, *note);
}

typedef struct {
    uint64_t instructions, blocks;
} CoverageTotal;

static CoverageTotal total_coverage(const Findings *findings)
{
    CoverageTotal total = {0};
    VEC_EACH (finding, findings) {
        total.instructions += finding->coverage.instructions;
        total.blocks += finding->coverage.blocks.count;
    }
    return total;
}

static void print_table(const Writer *writer, const Rows *rows, uint32_t count, Arena *arena)
{
    print_rows(rows, writer->out);
    if (count > rows->count)
        fprintf(writer->out, "  and %s more\n", grouped(arena, count - rows->count));
}

static void print_module_pairs(const Writer *writer, Arena *arena)
{
    Rows rows = {0};
    for (uint32_t i = 0; i < MIN(writer->modules.count, writer->options->top); i++) {
        vec_push(arena, &rows, (Row){.arena = arena});
        describe_module_pair(writer->modules.items[i], &vec_last(&rows));
    }
    if (writer->modules.count > 0)
        fputs("\nModules\n", writer->out);
    print_table(writer, &rows, writer->modules.count, arena);
}

static void print_findings(const Writer *writer, FindingKind kind, Arena *arena)
{
    const Findings *findings = &writer->diff.findings[kind];
    fprintf(writer->out, "\n%s", TABLES[kind].title);
    if (kind == FOUND_GAINED || kind == FOUND_LOST) {
        CoverageTotal total = total_coverage(findings);
        fprintf(writer->out, ": %s in %s", counted(arena, total.instructions, "instruction"),
                counted(arena, total.blocks, "block"));
    }
    fputc('\n', writer->out);
    Rows rows = {0};
    for (uint32_t i = 0; i < MIN(findings->count, writer->options->top); i++) {
        vec_push(arena, &rows, (Row){.arena = arena});
        describe_finding(&writer->diff, kind, &findings->items[i], &vec_last(&rows));
    }
    print_table(writer, &rows, findings->count, arena);
}

static bool has_only_source(const Writer *writer)
{
    return writer->source.has_file && writer->modules.count == 0;
}

static Row source_totals(const Writer *writer, Arena *arena)
{
    Row row = {.arena = arena};
    describe_both_totals(&writer->source.totals[SIDE_OLD], &writer->source.totals[SIDE_NEW], &row);
    return row;
}

/* Gives whether anything differs. */
static bool print_source(const Writer *writer, Arena *arena)
{
    Row totals = source_totals(writer, arena);
    fputs("\nSource coverage, from A to B\n", writer->out);
    print_rows(&(Rows){&totals, 1, 1}, writer->out);
    for (int kind = 0; kind < SOURCE_TABLES; kind++) {
        const SourceDiffTable *table = &writer->source.tables[kind];
        if (table->count > 0)
            fprintf(writer->out, "\n%s\n", table->title);
        print_table(writer, &table->rows, table->count, arena);
    }
    return writer->source.tables[SOURCE_FUNCTIONS].count > 0;
}

static void write_text(const Writer *writer, Arena *arena)
{
    for (Side side = SIDE_OLD; side < SIDE_COUNT; side++)
        fprintf(writer->out, "%c: %s\n", 'A' + side,
                display_text(arena, writer->options->names[side]));
    if (!has_only_source(writer))
        fprintf(writer->out, "Similarity: %.2f%%\n", 100 * writer->diff.similarity);
    VEC_EACH (note, &writer->notes)
        fprintf(writer->out, "Note: %s.\n", *note);
    print_module_pairs(writer, arena);
    bool has_findings = false;
    for (FindingKind kind = 0; kind < FINDING_KINDS; kind++)
        if (writer->diff.findings[kind].count > 0) {
            print_findings(writer, kind, arena);
            has_findings = true;
        }
    if (writer->source.has_file)
        has_findings |= print_source(writer, arena);
    if (!has_findings)
        fputs("\nNo function differs.\n", writer->out);
}

static void begin_table(JsonWriter *json, const char *key)
{
    json->line_break = "\n  ";
    begin_array(json, key);
}

static void put_summary(JsonWriter *json, const Writer *writer, Arena *arena)
{
    put_count(json, "version", DIFF_VERSION);
    put_text(json, "a", display_text(arena, writer->options->names[SIDE_OLD]));
    put_text(json, "b", display_text(arena, writer->options->names[SIDE_NEW]));
    if (has_only_source(writer))
        put_null(json, "similarity");
    else
        put_real(json, "similarity", writer->diff.similarity);
    begin_table(json, "notes");
    VEC_EACH (note, &writer->notes)
        put_text(json, NULL, *note);
    end_array(json);
    begin_table(json, "modules");
    for (uint32_t i = 0; i < MIN(writer->modules.count, writer->options->top); i++) {
        Row row = {.arena = arena};
        describe_module_pair(writer->modules.items[i], &row);
        put_row(json, &row);
    }
    end_array(json);
}

static void put_source_tables(JsonWriter *json, const Writer *writer, Arena *arena)
{
    Row totals = source_totals(writer, arena);
    json->line_break = "\n  ";
    begin_object(json, "source");
    put_fields(json, &totals);
    for (int kind = 0; kind < SOURCE_TABLES; kind++) {
        begin_table(json, writer->source.tables[kind].key);
        VEC_EACH (row, &writer->source.tables[kind].rows)
            put_row(json, row);
        end_array(json);
    }
    end_object(json);
}

static void write_json(const Writer *writer, Arena *arena)
{
    JsonWriter json = {0};
    begin_object(&json, NULL);
    put_summary(&json, writer, arena);
    for (FindingKind kind = 0; kind < FINDING_KINDS; kind++) {
        const Findings *findings = &writer->diff.findings[kind];
        begin_table(&json, TABLES[kind].key);
        for (uint32_t i = 0; i < MIN(findings->count, writer->options->top); i++) {
            arena_reset(arena);
            Row row = {.arena = arena};
            describe_finding(&writer->diff, kind, &findings->items[i], &row);
            put_row(&json, &row);
            flush_json(&json, writer->out);
        }
        end_array(&json);
    }
    if (writer->source.has_file)
        put_source_tables(&json, writer, arena);
    finish_json(&json, writer->out);
}

static bool check_kinds(const Study studies[SIDE_COUNT], const DiffOptions *options, Error *err)
{
    for (Side side = SIDE_OLD; side < SIDE_COUNT; side++) {
        const Profile *own = &studies[side].profile, *other = &studies[!side].profile;
        if (own->units.count && !own->modules.count && !other->units.count && other->modules.count)
            return error_set(err,
                             "%s has only source counts and %s has none, so they do not compare",
                             options->names[side], options->names[!side]);
    }
    return true;
}

bool diff_write(Study studies[SIDE_COUNT], const DiffOptions *options, FILE *out, Error *err)
{
    if (!check_kinds(studies, options, err))
        return false;
    Writer writer = {{.studies = studies}, options, .out = out};
    Arena scratch = {0};
    writer.source = diff_source(studies, options, &writer.diff.arena);
    writer.diff.source_has_file = writer.source.has_file;
    writer.diff.source_has_function = writer.source.has_function;
    pair_modules(&writer.diff);
    bool ok = compare_modules(&writer.diff, options, err);
    if (ok) {
        list_modules_and_notes(&writer);
        (options->as_json ? write_json : write_text)(&writer, &scratch);
    }
    arena_free(&scratch);
    arena_free(&writer.diff.arena);
    return ok;
}
