/* line_counts.c - weighs the copies of each line. That none of a line's code ran proves little: in
 * one copy of its function the compiler may have folded the line away, or merged it with another.
 * So a line counts as missed only if every copy of its function that may have run has code for the
 * line, and none of that code ran. Even then, the code may be only the rare half of a line that was
 * split, so in a function that ran, the lines around it must also show why it was passed by. */
#include "study/line_counts.h"

#include <string.h>
#include <xxhash.h>

#include "base/map.h"
#include "study/line_evidence.h"

typedef struct {
    FunctionCount function;
    bool may_have_run;
} FunctionCopy;

typedef struct {
    LineCount line;
    LineKey definition; /* of the function that holds it, or 0 */
    uint8_t traits;
    bool is_unsure;
} Verdict;

/* Files and scopes are numbered through all modules. */
typedef struct {
    Study *study;
    SourceCounts counts;
    IndexMap file_numbers; /* by the hash of the path */
    VEC(LineCopy) copies;
    VEC(FunctionCopy) scopes;
    VEC(Verdict) verdicts;
    IndexMap live_copies; /* by the line of a definition: how many may have run */
    bool has_counts, is_sparse;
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
    tally->is_sparse |= !sees_all;
    tally->has_counts |= recorded->mode != PROFILE_COVER;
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
static bool is_missed(const Tally *tally, const LineCopy *copies, const LineCopy *end,
                      LineKey definition)
{
    uint32_t witnesses = 0;
    for (const LineCopy *copy = copies; copy < end; copy++) {
        if (copy->is_unsure)
            return false;
        if (copy->scope == NO_INDEX || (copy != copies && copy[-1].scope == copy->scope))
            continue;
        const FunctionCopy *scope = &tally->scopes.items[copy->scope];
        witnesses += definition_of(scope) == definition && scope->may_have_run;
    }
    return witnesses >= live_copies(tally, definition);
}

static uint64_t as_recorded(const Tally *tally, uint64_t count)
{
    return tally->has_counts ? count : count > 0;
}

static void add_line(Tally *tally, const LineCopy *copies, const LineCopy *end)
{
    LineCount line = {(uint32_t)(copies->line >> 32), (uint32_t)copies->line, 0, 0};
    Verdict verdict = {0};
    uint64_t unmarked = 0;
    bool is_marked = false;
    for (const LineCopy *copy = copies; copy < end; copy++) {
        *(copy->is_marked ? &line.count : &unmarked) += copy->count;
        is_marked |= copy->is_marked;
        line.cost += copy->cost;
        verdict.traits |= copy->traits;
        if (copy->scope != NO_INDEX)
            verdict.definition =
                MAX(verdict.definition, definition_of(&tally->scopes.items[copy->scope]));
    }
    line.count = as_recorded(tally, is_marked ? line.count : unmarked);
    if (line.count == 0 && line.cost > 0 && tally->is_sparse)
        line.count = 1; /* it was seen to run, whatever inference made of that */
    verdict.line = line;
    verdict.is_unsure = line.count == 0 && !is_missed(tally, copies, end, verdict.definition);
    vec_push(&tally->scratch, &tally->verdicts, verdict);
}

/* A gap is a stretch of lines with no count, in a function that ran. `before` and `after` are that
 * function's lines around it, or NULL. Calls are seldom split or moved, so one vouches for the
 * lines that lead up to it; a branch before the gap that never went one way vouches for plain code,
 * as far as a call that does not come back. */
static void doubt_gap(Verdict *first, Verdict *end, const Verdict *before, const Verdict *after)
{
    const Verdict *last_guarded = first;
    while (last_guarded < end && !(last_guarded->traits & LINE_LEAVES))
        last_guarded++;
    bool leads_to_call = false;
    for (Verdict *line = end; line-- > first;) {
        bool is_guarded = before && before->traits & LINE_GUARDS && line <= last_guarded;
        bool calls = line->traits & LINE_CALLS, branches = line->traits & LINE_BRANCHES;
        bool has_code = line->traits & LINE_HAS_CODE, is_last = line == end - 1;
        leads_to_call |= calls;
        bool is_threaded_test = branches && ((is_last && after) || !leads_to_call);
        bool is_copied_epilogue = is_last && !after && !calls;
        bool is_vouched_for = leads_to_call ? line != first || calls || (is_guarded && has_code)
                                            : is_guarded && has_code;
        line->is_unsure |= !before || is_threaded_test || is_copied_epilogue || !is_vouched_for;
    }
}

static void doubt_gaps(Tally *tally)
{
    Verdict *all = tally->verdicts.items;
    uint32_t count = tally->verdicts.count;
    for (uint32_t first = 0, end; first < count; first = MAX(end, first + 1)) {
        LineKey definition = all[first].definition;
        for (end = first; end < count && !all[end].line.count && all[end].definition == definition;)
            end++;
        if (end == first || live_copies(tally, definition) == 0)
            continue;
        /* A lambda's lines interrupt its function's, so only the file need be the same. */
        bool has_before = first > 0 && all[first - 1].line.file == all[first].line.file &&
                          line_key(all[first].line.file, all[first - 1].line.line) >= definition;
        doubt_gap(&all[first], &all[end], has_before ? &all[first - 1] : NULL,
                  end < count && all[end].definition == definition ? &all[end] : NULL);
    }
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
    doubt_gaps(tally);
    VEC_EACH (verdict, &tally->verdicts)
        if (!verdict->is_unsure)
            vec_push(tally->arena, &tally->counts.lines, verdict->line);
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
