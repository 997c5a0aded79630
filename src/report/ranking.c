#include "report/ranking.h"

#include <string.h>

#include "profile/counts.h"
#include "report/coverage_words.h"
#include "report/names.h"
#include "report/numbers.h"

enum { FLUSH_BYTES = 1 << 16 };

const TableKind *const ALL_TABLES[] = {&MODULE_TABLE, &FUNCTION_TABLE, &LINE_TABLE, &LOOP_TABLE,
                                       &PATH_TABLE,   &CALL_TABLE,     NULL};

static bool add_kind(TableKinds *kinds, const char *name, size_t length, Arena *arena, Error *err)
{
    for (size_t i = 0; ALL_TABLES[i]; i++) {
        if (strncmp(ALL_TABLES[i]->name, name, length) != 0 || ALL_TABLES[i]->name[length])
            continue;
        VEC_EACH (kind, kinds)
            if (*kind == ALL_TABLES[i])
                return true;
        vec_push(arena, kinds, ALL_TABLES[i]);
        return true;
    }
    return error_set(err,
                     "'%.*s' is not a table; --by takes module, function, line, loop, path "
                     "and call",
                     (int)length, name);
}

bool parse_table_kinds(const Patterns *lists, TableKinds *kinds, Arena *arena, Error *err)
{
    VEC_EACH (list, lists) {
        const char *name = *list;
        do {
            size_t length = strcspn(name, ",");
            if (!add_kind(kinds, name, length, arena, err))
                return false;
            name += length;
        } while (*name++);
    }
    return true;
}

const TableKind *source_kind(const TableKind *kind)
{
    if (kind == &MODULE_TABLE)
        return &SOURCE_FILE_TABLE;
    if (kind == &FUNCTION_TABLE)
        return &SOURCE_FUNCTION_TABLE;
    return kind == &LINE_TABLE ? &SOURCE_LINE_TABLE : NULL;
}

void add_candidate(Ranking *ranking, Candidate candidate)
{
    candidate.sequence = ranking->candidates.count;
    vec_push(&ranking->arena, &ranking->candidates, candidate);
}

const ProfileModule *ranked_module(const Ranking *ranking, uint32_t module)
{
    return &ranking->study->profile.modules.items[module];
}

const char *ranked_name(Ranking *ranking, const char *symbol, uint64_t address)
{
    if (!symbol || !*symbol)
        return display_name(&ranking->arena, symbol, address);
    uint32_t number = map_get(&ranking->name_numbers, (uintptr_t)symbol);
    if (number != NO_INDEX)
        return ranking->names.items[number];
    map_put(&ranking->arena, &ranking->name_numbers, (uintptr_t)symbol, ranking->names.count);
    vec_push(&ranking->arena, &ranking->names, display_name(&ranking->arena, symbol, address));
    return vec_last(&ranking->names);
}

void describe_cost(const Ranking *ranking, const Candidate *candidate, Row *row)
{
    bool is_unknown =
        ranking->mode != PROFILE_SAMPLE && candidate->function && candidate->function->reason;
    add_share(row, "share", "share", candidate->cost, ranking->total)->is_unknown = is_unknown;
    Field *cost = add_count(row, "cost", cost_heading(ranking->mode), candidate->cost);
    cost->is_unknown = is_unknown;
    cost->is_estimate = ranking->has_estimates && ranking->mode == PROFILE_BURST;
}

void describe_module(const Ranking *ranking, uint32_t module, Row *row)
{
    const char *path = display_text(row->arena, ranked_module(ranking, module)->path);
    add_text(row, "module", NULL, path);
    add_text(row, NULL, "module",
             ranking->study->profile.modules.count > 1 ? basename(path) : NULL);
}

void describe_owner(Ranking *ranking, const Candidate *candidate, Row *row)
{
    const ProfileFunction *function = candidate->function;
    describe_module(ranking, candidate->module, row);
    add_text(row, "function", "function", ranked_name(ranking, function->name, function->address));
    add_text(
        row, "symbol", NULL,
        display_optional(row->arena, study_symbol(ranking->study, candidate->module, function)));
    add_field(row, "address", NULL, FIELD_ADDRESS)->number = function->address;
}

static int compare_costliest_first(const void *left, const void *right)
{
    const Candidate *a = left, *b = right;
    int order = compare_numbers(b->cost, a->cost);
    return order ? order : compare_numbers(a->sequence, b->sequence);
}

/* False if no selected module has the ranking's mode. */
static bool choose_modules(Ranking *ranking)
{
    const Profile *profile = &ranking->study->profile;
    for (uint32_t i = 0; i < profile->modules.count; i++) {
        const ProfileModule *module = &profile->modules.items[i];
        if (module->mode != ranking->mode)
            continue;
        ranking->total = count_sum(ranking->total, module_cost(module));
        if (is_module_selected(ranking->selection, module))
            vec_push(&ranking->arena, &ranking->modules, i);
    }
    if (ranking->modules.count == 0)
        return false;
    if (ranking->mode == PROFILE_SAMPLE)
        ranking->total = ranking->stacks->total;
    ranking->unit = cost_unit(ranking->mode);
    return true;
}

static Notes collect_source_notes(const Coverage *coverage, Arena *arena)
{
    Notes notes = coverage_notes(coverage, arena);
    const char *unmeasured = count_unmeasured(coverage, arena);
    if (unmeasured)
        vec_push(arena, &notes, arena_printf(arena, "%s not measured", unmeasured));
    return notes;
}

static const char *mode_name(const Ranking *ranking)
{
    return ranking->coverage ? SOURCE_MODE : profile_mode_name(ranking->mode);
}

static Notes collect_notes(Ranking *ranking)
{
    Arena *arena = &ranking->arena;
    if (ranking->coverage)
        return collect_source_notes(ranking->coverage, arena);
    Notes notes = {0};
    uint64_t left_in_place = 0;
    VEC_EACH (number, &ranking->modules) {
        const ProfileModule *module = ranked_module(ranking, *number);
        Caveat caveats[MAX_CAVEATS];
        for (uint32_t i = 0, count = module_caveats(module, caveats); i < count; i++)
            vec_push(arena, &notes,
                     arena_printf(arena, "in %s, %s", display_text(arena, basename(module->path)),
                                  caveats[i].text));
        VEC_EACH (function, &module->functions)
            left_in_place +=
                function->reason && is_function_selected(ranking->selection, *number, function);
    }
    if (left_in_place > 0)
        vec_push(arena, &notes,
                 arena_printf(arena, "%s not measured", counted(arena, left_in_place, "function")));
    return notes;
}

/* Where the tables go: `json` is NULL for text. */
typedef struct {
    JsonWriter *json;
    FILE *out;
    uint32_t top;
    bool has_printed;
} Destination;

static void print_table(Ranking *ranking, const TableKind *kind, Destination *to)
{
    Arena *arena = &ranking->arena;
    Rows rows = {0};
    for (uint32_t i = 0; i < MIN(to->top, ranking->candidates.count); i++) {
        vec_push(arena, &rows, (Row){.arena = arena});
        kind->describe(ranking, &ranking->candidates.items[i], &vec_last(&rows));
    }
    fprintf(to->out, "%s%s, of %s\n", to->has_printed ? "\n" : "", kind->title,
            counted(arena, ranking->total, ranking->unit));
    fprintf(to->out, "  Mode %s: %s.\n", mode_name(ranking),
            ranking->coverage ? SOURCE_MODE_MEANING : explain_mode(ranking->mode));
    Notes notes = collect_notes(ranking);
    VEC_EACH (note, &notes)
        fprintf(to->out, "  Note: %s.\n", *note);
    if (ranking->has_estimates && rows.count > 0)
        fputs("  " ESTIMATE_NOTE "\n", to->out);
    fputc('\n', to->out);
    print_rows(&rows, to->out);
    if (ranking->candidates.count == 0)
        fprintf(to->out, "  None: %s.\n", kind->why_empty);
    if (rows.count < ranking->candidates.count)
        fprintf(to->out, "  (%s)\n",
                counted(arena, ranking->candidates.count - rows.count, "more row"));
    to->has_printed = true;
}

static void put_head(Ranking *ranking, const TableKind *kind, JsonWriter *json)
{
    put_text(json, "by", kind->name);
    put_text(json, "mode", mode_name(ranking));
    put_text(json, "unit", arena_printf(&ranking->arena, "%ss", ranking->unit));
    put_count(json, "total", ranking->total);
    put_flag(json, "estimated", ranking->has_estimates);
    Notes notes = collect_notes(ranking);
    begin_array(json, "notes");
    VEC_EACH (note, &notes)
        put_text(json, NULL, *note);
    end_array(json);
    put_count(json, "row_count", ranking->candidates.count);
}

static void put_table(Ranking *ranking, const TableKind *kind, const Destination *to)
{
    Arena scratch = {0};
    to->json->line_break = "\n  ";
    begin_object(to->json, NULL);
    put_head(ranking, kind, to->json);
    begin_array(to->json, "rows");
    for (uint32_t i = 0; i < MIN(to->top, ranking->candidates.count); i++) {
        Row row = {.arena = &scratch};
        kind->describe(ranking, &ranking->candidates.items[i], &row);
        put_row(to->json, &row);
        if (to->json->text.size > FLUSH_BYTES)
            flush_json(to->json, to->out);
        arena_reset(&scratch);
    }
    to->json->line_break = "\n  ";
    end_array(to->json);
    end_object(to->json);
    arena_free(&scratch);
}

static void write_table(Ranking *ranking, const TableKind *kind, Destination *to)
{
    ranking->sources.search = &ranking->study->search;
    kind->collect(ranking);
    vec_sort(&ranking->candidates, compare_costliest_first);
    if (to->json)
        put_table(ranking, kind, to);
    else
        print_table(ranking, kind, to);
    arena_free(&ranking->sources.arena);
    arena_free(&ranking->arena);
}

static void write_tables(Study *study, const Selection *selection, const TableKinds *kinds,
                         Destination to)
{
    Arena arena = {0};
    Stacks stacks = stacks_study(&study->profile, &arena);
    VEC_EACH (kind, kinds) {
        for (ProfileMode mode = PROFILE_EXACT; mode <= PROFILE_SAMPLE; mode++) {
            Ranking ranking = {study, selection, &stacks, .mode = mode};
            if (choose_modules(&ranking))
                write_table(&ranking, *kind, &to);
        }
        if (selection->coverage.has_file && source_kind(*kind))
            write_table(&(Ranking){study, selection, .coverage = &selection->coverage,
                                   .unit = SOURCE_COST_UNIT, .total = study->source.cost},
                        source_kind(*kind), &to);
    }
    arena_free(&arena);
}

void print_tables(Study *study, const Selection *selection, const TableKinds *kinds, uint32_t top,
                  FILE *out)
{
    if (study->profile.modules.count == 0 && study->profile.units.count == 0)
        fputs("The profile holds no modules.\n", out);
    write_tables(study, selection, kinds, (Destination){.out = out, .top = top});
}

void put_tables(JsonWriter *json, Study *study, const Selection *selection, const TableKinds *kinds,
                uint32_t top, FILE *out)
{
    begin_array(json, "tables");
    write_tables(study, selection, kinds, (Destination){json, out, .top = top});
    json->line_break = "\n";
    end_array(json);
}
