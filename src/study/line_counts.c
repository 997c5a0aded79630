/* line_counts.c - weighs the copies of each line. That none of a line's code ran proves little: in
 * one copy of its function the compiler may have folded the line away, or merged it with another.
 * So a line counts as missed only if every copy of its function that may have run has code for the
 * line, and none of that code ran. */
#include "study/line_counts.h"

#include <string.h>
#include <xxhash.h>

#include "base/map.h"
#include "study/line_evidence.h"

typedef struct {
    FunctionCount function;
    bool may_have_run;
} FunctionCopy;

/* Files and scopes are numbered through all modules. */
typedef struct {
    Study *study;
    SourceCounts counts;
    IndexMap file_numbers; /* by the hash of the path */
    VEC(LineCopy) copies;
    VEC(FunctionCopy) scopes;
    IndexMap live_copies; /* by the line of a definition: how many may have run */
    bool has_exact_counts;
    Arena *arena, scratch;
} Tally;

static uint32_t *number_files(Tally *tally, const SourceMap *source)
{
    uint32_t *numbers = arena_indexes(tally->arena, source->files.count);
    bool is_first = tally->counts.files.count == 0; /* it keeps its own numbers */
    for (uint32_t i = 0; i < source->files.count; i++) {
        const char *path = source->files.items[i];
        uint64_t hash = XXH3_64bits(path, strlen(path));
        numbers[i] = is_first ? NO_INDEX : map_get(&tally->file_numbers, hash);
        if (numbers[i] != NO_INDEX)
            continue;
        numbers[i] = tally->counts.files.count;
        map_put(&tally->scratch, &tally->file_numbers, hash, numbers[i]);
        vec_push(tally->arena, &tally->counts.files, path);
    }
    return numbers;
}

static uint32_t live_copies(const Tally *tally, LineKey definition)
{
    uint32_t count = map_get(&tally->live_copies, definition);
    return count == NO_INDEX ? 0 : count;
}

static LineKey definition_of(const FunctionCopy *copy)
{
    return line_key(copy->function.file, copy->function.line);
}

static void add_scope(Tally *tally, const SourceFunction *function, const uint32_t *files,
                      ScopeUse use, bool sees_all)
{
    bool has_place = line_key(function->file, function->line) && (use.has_code || use.entries);
    FunctionCopy copy = {
        {has_place ? files[function->file] : NO_INDEX, function->line, function->name, use.entries},
        use.may_have_run || !sees_all};
    vec_push(&tally->scratch, &tally->scopes, copy);
    if (has_place && copy.may_have_run)
        map_put(&tally->scratch, &tally->live_copies, definition_of(&copy),
                live_copies(tally, definition_of(&copy)) + 1);
}

static void add_module(Tally *tally, uint32_t module, Extent extent, const AddressVec *entries)
{
    const ProfileModule *recorded = &tally->study->profile.modules.items[module];
    const SourceMap *source = study_source(tally->study, module, extent);
    if (!source)
        return;
    bool sees_all = (recorded->mode == PROFILE_EXACT || recorded->mode == PROFILE_COVER) &&
                    !recorded->counts_lost;
    LineEvidence evidence = gather_line_evidence(
        source, recorded, study_graphs(tally->study, module, extent), entries, &tally->scratch);
    const uint32_t *files = tally->counts.file_numbers[module] = number_files(tally, source);
    tally->has_exact_counts |= recorded->mode != PROFILE_COVER;
    VEC_EACH (copy, &evidence.copies) {
        copy->line = line_key(files[copy->line >> 32], (uint32_t)copy->line);
        copy->scope += copy->scope == NO_INDEX ? 0 : tally->scopes.count;
        copy->is_unsure |= !sees_all;
        vec_push(&tally->scratch, &tally->copies, *copy);
    }
    for (uint32_t i = 0; i < source->scopes.count; i++)
        add_scope(tally, &source->functions.items[source->scopes.items[i].function], files,
                  evidence.scopes[i], sees_all);
}

/* The copies are of one line, sorted by scope. */
static bool is_missed(const Tally *tally, const LineCopy *copies, const LineCopy *end)
{
    LineKey definition = 0;
    uint32_t witnesses = 0;
    for (const LineCopy *copy = copies; copy < end; copy++) {
        if (copy->is_unsure)
            return false;
        if (copy->scope == NO_INDEX || (copy != copies && copy[-1].scope == copy->scope))
            continue;
        const FunctionCopy *scope = &tally->scopes.items[copy->scope];
        if (definition_of(scope) > definition) {
            definition = definition_of(scope);
            witnesses = 0;
        }
        witnesses += definition_of(scope) == definition && scope->may_have_run;
    }
    return witnesses >= live_copies(tally, definition);
}

static uint64_t as_recorded(const Tally *tally, uint64_t count)
{
    return tally->has_exact_counts ? count : count > 0;
}

static void add_line(Tally *tally, const LineCopy *copies, const LineCopy *end)
{
    LineCount line = {(uint32_t)(copies->line >> 32), (uint32_t)copies->line, 0, 0};
    uint64_t unmarked = 0;
    bool is_marked = false;
    for (const LineCopy *copy = copies; copy < end; copy++) {
        *(copy->is_marked ? &line.count : &unmarked) += copy->count;
        is_marked |= copy->is_marked;
        line.cost += copy->cost;
    }
    line.count = as_recorded(tally, is_marked ? line.count : unmarked);
    if (line.count > 0 || is_missed(tally, copies, end))
        vec_push(tally->arena, &tally->counts.lines, line);
}

static int compare_copies(const void *a, const void *b)
{
    const LineCopy *first = a, *second = b;
    return first->line != second->line ? compare_numbers(first->line, second->line)
                                       : compare_numbers(first->scope, second->scope);
}

static void add_lines(Tally *tally)
{
    vec_sort(&tally->copies, compare_copies);
    const LineCopy *copies = tally->copies.items;
    for (uint32_t first = 0, end = 0; first < tally->copies.count; first = end) {
        while (end < tally->copies.count && copies[end].line == copies[first].line)
            end++;
        add_line(tally, copies + first, copies + end);
    }
}

static int compare_functions(const void *a, const void *b)
{
    const FunctionCopy *first = a, *second = b;
    if (definition_of(first) != definition_of(second))
        return compare_numbers(definition_of(first), definition_of(second));
    return strcmp(first->function.name ? first->function.name : "",
                  second->function.name ? second->function.name : "");
}

static void add_functions(Tally *tally)
{
    vec_sort(&tally->scopes, compare_functions);
    const FunctionCopy *scopes = tally->scopes.items;
    for (uint32_t first = 0, end; first < tally->scopes.count; first = end) {
        FunctionCopy all = scopes[first];
        for (end = first + 1; end < tally->scopes.count && !compare_functions(&all, &scopes[end]);
             end++) {
            all.function.count += scopes[end].function.count;
            all.may_have_run |= scopes[end].may_have_run;
        }
        all.function.count = as_recorded(tally, all.function.count);
        if (definition_of(&all) && all.function.name && *all.function.name &&
            (all.function.count > 0 || !all.may_have_run))
            vec_push(tally->arena, &tally->counts.functions, all.function);
    }
}

static Tally start_tally(Study *study, Arena *arena)
{
    return (Tally){.study = study,
                   .counts.file_numbers =
                       arena_array(arena, const uint32_t *, study->profile.modules.count),
                   .arena = arena};
}

static LineCounts count_module(Study *study, uint32_t module, Extent extent,
                               const AddressVec *entries, Arena *arena)
{
    Tally tally = start_tally(study, arena);
    add_module(&tally, module, extent, entries);
    add_lines(&tally);
    arena_free(&tally.scratch);
    return tally.counts.lines;
}

LineCounts count_lines(Study *study, uint32_t module, Extent extent, Arena *arena)
{
    return count_module(study, module, extent, NULL, arena);
}

LineCounts count_lines_in(Study *study, uint32_t module, const AddressVec *entries, Arena *arena)
{
    return count_module(study, module, CODE_THAT_RAN, entries, arena);
}

SourceCounts count_source(Study *study, const IndexVec *modules, Arena *arena)
{
    Tally tally = start_tally(study, arena);
    VEC_EACH (module, modules)
        add_module(&tally, *module, ALL_CODE, NULL);
    add_lines(&tally);
    add_functions(&tally);
    arena_free(&tally.scratch);
    return tally.counts;
}

static int compare_lines(const void *a, const void *b)
{
    const LineCount *first = a, *second = b;
    return compare_numbers(line_key(first->file, first->line),
                           line_key(second->file, second->line));
}

const LineCount *find_line_count(const LineCounts *lines, uint32_t file, uint32_t line)
{
    LineCount wanted = {.file = file, .line = line};
    return lines->count ? bsearch(&wanted, lines->items, lines->count, sizeof wanted, compare_lines)
                        : NULL;
}
