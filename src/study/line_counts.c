/* line_counts.c - weighs the copies of each line. That none of a line's code ran proves little: in
 * one copy of its function the compiler may have folded the line away, or merged it with another.
 * So a line counts as missed only if every copy of its function that may have run has code for the
 * line, and none of that code ran. Even then, the code may be only the rare half of a line that was
 * split, so in a function that ran, the lines around it must also show why it was passed by
 * (line_gaps.c). And there may be copies of which only the source tells (line_absorbed.c). */
#include "study/line_counts.h"

#include <string.h>

#include "base/hash.h"
#include "base/map.h"
#include "study/line_absorbed.h"
#include "study/line_gaps.h"

typedef struct {
    FunctionCount function;
    bool may_have_run;
    uint32_t caller; /* the scope that it was inlined into, or NO_INDEX */
    LineKey call;
} FunctionCopy;

typedef struct {
    CallTrace trace;
    uint32_t scope; /* of the caller */
} TraceCopy;

/* In place of a number of live copies: there was one, but it has no scope. */
enum { FOLDED = INT32_MAX };

/* Files and scopes are numbered through all modules. */
typedef struct {
    Study *study;
    SourceCounts counts;
    IndexMap file_numbers; /* by the hash of the path */
    VEC(LineCopy) copies;
    VEC(FunctionCopy) scopes;
    VEC(TraceCopy) traces;
    VEC(Verdict) verdicts;
    IndexMap live_copies; /* by the line of a definition: how many may have run */
    bool has_counts, is_sparse, has_all_code;
    Arena *arena, scratch;
} Tally;

static uint32_t *number_files(Tally *tally, const SourceMap *source)
{
    uint32_t *numbers = arena_indexes(tally->arena, source->files.count);
    bool is_first = tally->counts.files.count == 0; /* it keeps its own numbers */
    for (uint32_t i = 0; i < source->files.count; i++) {
        const char *path = source->files.items[i];
        uint64_t hash = hash_text(path);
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

static void add_live_copy(Tally *tally, LineKey definition)
{
    if (definition)
        map_put(&tally->scratch, &tally->live_copies, definition,
                live_copies(tally, definition) + 1);
}

static void add_scopes(Tally *tally, const SourceMap *source, const uint32_t *files,
                       const ScopeUse *use, bool sees_all)
{
    uint32_t first = tally->scopes.count;
    VEC_EACH (scope, &source->scopes) {
        const DebugFunction *function = &source->functions.items[scope->function];
        FunctionCopy copy = {{NO_INDEX, function->line, function->name, use->entries},
                             use->may_have_run || !sees_all,
                             use->caller == NO_INDEX ? NO_INDEX : first + use->caller,
                             0};
        if (function->file != NO_INDEX && (use->has_code || use->entries))
            copy.function.file = files[function->file];
        if (scope->call.file != NO_INDEX)
            copy.call = line_key(files[scope->call.file], scope->call.line);
        vec_push(&tally->scratch, &tally->scopes, copy);
        if (copy.may_have_run)
            add_live_copy(tally, definition_of(&copy));
        if (copy.caller != NO_INDEX)
            vec_push(
                &tally->scratch, &tally->traces,
                (TraceCopy){{copy.call, definition_of(&copy), .is_inlined = true}, copy.caller});
        use++;
    }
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
    tally->has_all_code = extent == ALL_CODE;
    tally->is_sparse |= !sees_all;
    tally->has_counts |= recorded->mode != PROFILE_COVER;
    VEC_EACH (copy, &evidence.copies) {
        copy->line = line_key(files[copy->line >> 32], (uint32_t)copy->line);
        copy->scope += copy->scope == NO_INDEX ? 0 : tally->scopes.count;
        copy->is_unsure |= !sees_all;
        vec_push(&tally->scratch, &tally->copies, *copy);
    }
    uint32_t first = tally->scopes.count;
    add_scopes(tally, source, files, evidence.scopes, sees_all);
    VEC_EACH (call, &evidence.calls) {
        CallTrace trace = {.line = line_key(files[call->line >> 32], (uint32_t)call->line),
                           .callee = definition_of(&tally->scopes.items[first + call->callee])};
        vec_push(&tally->scratch, &tally->traces, (TraceCopy){trace, first + call->scope});
    }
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

/* gcc keeps the marks of inlined code that it has folded away, but not their scope. Those that ran
 * show a copy that is otherwise unknown; the others seem to lie outside their own function. */
static void weigh_stray_marks(Tally *tally)
{
    VEC_EACH (verdict, &tally->verdicts)
        if (verdict->line.count && verdict->definition && !live_copies(tally, verdict->definition))
            map_put(&tally->scratch, &tally->live_copies, verdict->definition, FOLDED);
    LineKey latest = 0;
    VEC_EACH (verdict, &tally->verdicts) {
        bool is_behind = verdict->definition < latest && latest >> 32 == verdict->line.file;
        bool is_stray =
            verdict->definition ? is_behind && !verdict->traits : is_behind || !verdict->traits;
        verdict->is_unsure |= is_stray && !verdict->line.count;
        latest = is_stray ? latest : verdict->definition;
    }
}

/* A lambda's lines interrupt its function's, so the line before need only be of the same file. */
static Gap gap_from(const Tally *tally, Verdict *first)
{
    const Verdict *all = tally->verdicts.items, *last = all + tally->verdicts.count;
    Gap gap = {.first = first, .end = first};
    while (gap.end < last && !gap.end->line.count && gap.end->definition == first->definition)
        gap.end++;
    if (first > all && first[-1].line.file == first->line.file &&
        line_key(first->line.file, first[-1].line.line) >= first->definition)
        gap.before = first - 1;
    if (gap.end < last && gap.end->definition == first->definition)
        gap.after = gap.end;
    return gap;
}

static void doubt_gaps(Tally *tally)
{
    Arena scratch = {0};
    Outline outline = {0};
    uint32_t file = NO_INDEX;
    VEC_EACH (verdict, &tally->verdicts) {
        if (verdict->line.count || !live_copies(tally, verdict->definition))
            continue;
        if (verdict->line.file != file) {
            file = verdict->line.file;
            arena_reset(&scratch);
            outline =
                read_outline(&tally->study->search, tally->counts.files.items[file], &scratch);
        }
        Gap gap = gap_from(tally, verdict);
        doubt_gap(gap, &outline, &scratch);
        verdict = gap.end - 1;
    }
    arena_free(&scratch);
}

static int compare_lines(const void *a, const void *b)
{
    const LineCount *first = a, *second = b;
    return compare_numbers(line_key(first->file, first->line),
                           line_key(second->file, second->line));
}

static bool was_passed_by(const Tally *tally, LineKey line)
{
    LineCount wanted = {.file = (uint32_t)(line >> 32), .line = (uint32_t)line};
    const Verdict *found = bsearch(&wanted, tally->verdicts.items, tally->verdicts.count,
                                   sizeof *found, compare_lines);
    return found && !found->line.count && !found->is_unsure;
}

/* By the line of a definition: the traits of all its lines. */
static IndexMap function_traits(Tally *tally)
{
    IndexMap traits = {0};
    VEC_EACH (verdict, &tally->verdicts) {
        uint32_t known = map_get(&traits, verdict->definition);
        map_put(&tally->scratch, &traits, verdict->definition,
                verdict->traits | (known == NO_INDEX ? 0 : known));
    }
    return traits;
}

/* Inlined code that calls nothing can sink to where its result is needed, and so be idle although
 * it was called. If it has no branch either, another copy can have melted into its caller. */
static bool may_have_run_unseen(const Tally *tally, const FunctionCopy *copy, uint32_t traits)
{
    if (traits != NO_INDEX && traits & LINE_CALLS)
        return false;
    return !(traits & LINE_BRANCHES) ||
           (tally->scopes.items[copy->caller].may_have_run && !was_passed_by(tally, copy->call));
}

static void doubt_inlined_functions(Tally *tally, const IndexMap *traits)
{
    IndexMap doubted = {0};
    VEC_EACH (scope, &tally->scopes) {
        LineKey definition = definition_of(scope);
        if (scope->may_have_run || !definition || scope->caller == NO_INDEX ||
            !may_have_run_unseen(tally, scope, map_get(traits, definition)))
            continue;
        scope->may_have_run = true;
        if (!live_copies(tally, definition))
            map_put(&tally->scratch, &doubted, definition, 0);
    }
    VEC_EACH (verdict, &tally->verdicts)
        verdict->is_unsure |= map_get(&doubted, verdict->definition) != NO_INDEX;
}

static int compare_traces(const void *a, const void *b)
{
    const TraceCopy *first = a, *second = b;
    if (first->trace.line != second->trace.line)
        return compare_numbers(first->trace.line, second->trace.line);
    if (first->trace.callee != second->trace.callee)
        return compare_numbers(first->trace.callee, second->trace.callee);
    return compare_numbers(first->scope, second->scope);
}

static void list_traces(Tally *tally, Absorption *absorption)
{
    vec_sort(&tally->traces, compare_traces);
    uint32_t witnesses = 0;
    VEC_EACH (copy, &tally->traces) {
        const FunctionCopy *caller = &tally->scopes.items[copy->scope];
        bool is_new = copy == tally->traces.items || copy[-1].trace.line != copy->trace.line ||
                      copy[-1].trace.callee != copy->trace.callee;
        witnesses = is_new ? 0 : witnesses;
        witnesses += caller->may_have_run && (is_new || copy[-1].scope != copy->scope);
        copy->trace.is_in_each_copy = witnesses >= live_copies(tally, definition_of(caller));
        absorption->has_inlining |= copy->trace.is_inlined;
        vec_push(&tally->scratch, &absorption->traces, copy->trace);
    }
}

static void list_definitions(Tally *tally, const IndexMap *traits, Absorption *absorption)
{
    AddressVec lines = {0};
    VEC_EACH (scope, &tally->scopes)
        if (definition_of(scope))
            vec_push(&tally->scratch, &lines, definition_of(scope));
    addresses_sort_unique(&lines);
    VEC_EACH (line, &lines) {
        uint32_t known = map_get(traits, *line);
        vec_push(&tally->scratch, &absorption->definitions,
                 (Definition){*line, live_copies(tally, *line) > 0,
                              .calls = known != NO_INDEX && known & LINE_CALLS});
    }
}

/* Where other copies ran, a line with a call stays missed: no copy makes a call unseen. */
static void doubt_absorbed_functions(Tally *tally, const IndexMap *traits)
{
    Absorption absorption = {0};
    VEC_EACH (verdict, &tally->verdicts)
        if (!verdict->line.count && !verdict->is_unsure)
            map_put(&tally->scratch, &absorption.missed_lines,
                    line_key(verdict->line.file, verdict->line.line), 0);
    list_definitions(tally, traits, &absorption);
    if (!absorption.missed_lines.count || !absorption.definitions.count)
        return;
    list_traces(tally, &absorption);
    find_absorbed(&absorption, &tally->study->search, &tally->counts);
    VEC_EACH (verdict, &tally->verdicts) {
        if (verdict->line.count || !verdict->definition)
            continue;
        const Definition *definition =
            &absorption.definitions
                 .items[vec_count_below(&absorption.definitions, verdict->definition)];
        verdict->is_unsure |=
            definition->is_absorbed && !(definition->may_have_run && verdict->traits & LINE_CALLS);
    }
    VEC_EACH (definition, &absorption.definitions)
        if (definition->is_absorbed)
            map_put(&tally->scratch, &tally->live_copies, definition->line, FOLDED);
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
    if (tally->verdicts.count == 0)
        return;
    weigh_stray_marks(tally);
    doubt_gaps(tally);
    IndexMap traits = function_traits(tally);
    if (tally->has_all_code)
        doubt_absorbed_functions(tally, &traits);
    doubt_inlined_functions(tally, &traits);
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
        all.may_have_run |= live_copies(tally, definition_of(&all)) == FOLDED;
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

const LineCount *find_line_count(const LineCounts *lines, uint32_t file, uint32_t line)
{
    LineCount wanted = {.file = file, .line = line};
    return lines->count ? bsearch(&wanted, lines->items, lines->count, sizeof wanted, compare_lines)
                        : NULL;
}
