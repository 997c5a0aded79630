#include "source/hints.h"

#include <string.h>

#include "base/hash.h"

/* The functions that together make up this share of all counts are hot. */
static const double HOT_SHARE = 0.95;
/* Fewer runs of a branch say less than the compiler's own guess. */
enum { LEAST_RUNS = 8 };
/* A static function is worth inlining if it has this share of all calls, and so few regions. */
static const double INLINE_SHARE = 0.001;
enum { INLINE_REGIONS = 100 };

typedef struct {
    const SourceFunction *function;
    const char *path;
    uint32_t next; /* with the same name */
} Recorded;

typedef struct {
    VEC(Recorded) functions;
    IndexMap by_name;
    uint64_t hot_cost, all_calls;
    Arena *arena;
} Catalog;

/* What the profile has for one function, over all units that compiled it. */
typedef struct {
    bool is_known, fits;
    uint64_t calls, cost, branch_counts;
    IndexMap by_key; /* to the first arm */
    AddressVec arms;
} Evidence;

static uint64_t cost_of(const SourceFunction *function)
{
    uint64_t cost = 0;
    VEC_EACH (region, &function->regions)
        cost += region->count;
    return cost;
}

static uint64_t least_hot_cost(AddressVec *costs)
{
    double all = 0, so_far = 0;
    VEC_EACH (cost, costs)
        all += (double)*cost;
    vec_sort_by_address(costs);
    for (uint32_t i = costs->count; i-- > 0;)
        if ((so_far += (double)costs->items[i]) >= HOT_SHARE * all)
            return MAX(costs->items[i], 1);
    return 1;
}

static Catalog catalog_of(const Profile *profile, Arena *arena)
{
    Catalog catalog = {.arena = arena};
    AddressVec costs = {0};
    VEC_EACH (unit, &profile->units)
        VEC_EACH (function, &unit->functions) {
            if (function->reason || !unit->runs)
                continue;
            uint64_t name = hash_text(function->name);
            vec_push(arena, &catalog.functions,
                     (Recorded){function, unit->files.items[function->span.file].path,
                                map_get(&catalog.by_name, name)});
            map_put(arena, &catalog.by_name, name, catalog.functions.count - 1);
            vec_push(arena, &costs, cost_of(function));
            catalog.all_calls += function->calls;
        }
    catalog.hot_cost = least_hot_cost(&costs);
    return catalog;
}

/* How many parts two paths have in common at their ends. */
static uint32_t shared_parts(const char *a, const char *b)
{
    uint32_t parts = 0;
    for (size_t i = strlen(a), j = strlen(b); i > 0 && j > 0 && a[--i] == b[--j];)
        parts += a[i] == '/';
    return parts;
}

static void add_evidence(Evidence *evidence, const SourceFunction *recorded, bool fits,
                         Arena *arena)
{
    evidence->is_known = true;
    evidence->fits |= fits;
    evidence->calls += fits ? recorded->calls : 0;
    evidence->cost += fits ? cost_of(recorded) : 0;
    VEC_EACH (branch, &recorded->branches) {
        uint64_t key = (uint64_t)branch->arms.count << 32 | branch->key;
        uint32_t arm = map_get(&evidence->by_key, key);
        if (fits && arm == NO_INDEX) {
            map_put(arena, &evidence->by_key, key, arm = evidence->arms.count);
            for (uint32_t i = 0; i < branch->arms.count; i++)
                vec_push(arena, &evidence->arms, 0);
        }
        VEC_EACH (each, &branch->arms) {
            evidence->branch_counts += each->count;
            if (fits && arm < evidence->arms.count)
                evidence->arms.items[arm++] += each->count;
        }
    }
}

/* The tree may have moved, so the file is the one whose path ends most alike. A function that is
 * not static may have moved to another file, too. */
static Evidence find_evidence(const Catalog *catalog, const SourceFunction *function,
                              const char *path)
{
    Evidence evidence = {0};
    const Recorded *all = catalog->functions.items;
    uint32_t first = map_get(&catalog->by_name, hash_text(function->name));
    uint32_t best = function->is_static || strcmp(function->name, "main") == 0;
    for (uint32_t i = first; i < catalog->functions.count; i = all[i].next)
        best = MAX(best, shared_parts(all[i].path, path));
    for (uint32_t i = first; i < catalog->functions.count; i = all[i].next)
        if (shared_parts(all[i].path, path) == best)
            add_evidence(&evidence, all[i].function, all[i].function->hash == function->hash,
                         catalog->arena);
    return evidence;
}

static void expect(Edits *edits, const Syntax *test, const char *cast, int64_t value,
                   uint64_t count, uint64_t total)
{
    /* Nothing is made certain. */
    double probability = ((double)count + 0.5) / ((double)total + 1);
    wrap_tokens(edits, test->first, test->last, LAYER_TEST,
                arena_printf(edits->arena, "__builtin_expect_with_probability(%s(", cast),
                arena_printf(edits->arena, "),%lld,%.6f)", (long long)value,
                             MIN(MAX(probability, 1e-6), 1 - 1e-6)));
}

/* Only one arm can be named. Its operand becomes a long, which must leave all cases as they are. */
static void hint_switch(Edits *edits, const ControlBranch *branch, const uint64_t *counts,
                        uint64_t total)
{
    uint32_t best = 0;
    for (uint32_t i = 0; i < branch->arms.count; i++) {
        const Syntax *label = branch->arms.items[i].label;
        if (label && label->kind == SYNTAX_CASE && label->value == NO_VALUE)
            return;
        best = counts[i] > counts[best] ? i : best;
    }
    const Syntax *label = branch->arms.items[best].label;
    if (branch->owner->value != NO_VALUE && label && label->kind == SYNTAX_CASE &&
        counts[best] > total / 2)
        expect(edits, branch->test, "(long)", label->value, counts[best], total);
}

/* Returns the counts that have found their branch. */
static uint64_t hint_branches(Edits *edits, const SourceFunction *function, const Control *control,
                              const Evidence *evidence)
{
    uint64_t applied = 0;
    for (uint32_t i = 0; i < function->branches.count; i++) {
        const ControlBranch *branch = &control->branches.items[i];
        uint32_t first = map_get(&evidence->by_key, (uint64_t)branch->arms.count << 32 |
                                                        function->branches.items[i].key);
        if (first >= evidence->arms.count)
            continue;
        const uint64_t *counts = &evidence->arms.items[first];
        uint64_t total = 0;
        for (uint32_t arm = 0; arm < branch->arms.count; arm++)
            total += counts[arm];
        applied += total;
        if (total >= LEAST_RUNS && !branch->owner)
            expect(edits, branch->test, "!!", 1, counts[0], total);
        else if (total >= LEAST_RUNS && is_switch_branch(branch))
            hint_switch(edits, branch, counts, total);
    }
    return applied;
}

static void hint_function(Edits *edits, const Catalog *catalog, const SourceFunction *function,
                          const Definition *definition, uint32_t traits, const Evidence *evidence)
{
    const Preprocessed *unit = edits->unit;
    uint32_t first = definition->first;
    while (token_is(unit, first, "extension") || token_kind(unit, first) == '[')
        first = unit->partners[first] + 1;
    const char *heat = traits & TRAIT_HAS_HEAT               ? ""
                       : !evidence->calls                    ? "__attribute__((__cold__))"
                       : evidence->cost >= catalog->hot_cost ? "__attribute__((__hot__))"
                                                             : "";
    bool inlines = function->is_static && !(traits & TRAIT_INLINING_IS_SET) &&
                   function->regions.count <= INLINE_REGIONS &&
                   (double)evidence->calls > INLINE_SHARE * (double)catalog->all_calls;
    wrap_tokens(edits, first, definition->body->last, LAYER_BODY,
                arena_printf(edits->arena, "%s%s", heat, inlines ? "__inline__ " : ""), "");
}

Fit hint_unit(const UnitModel *model, const Profile *profile, Edits *edits)
{
    Catalog catalog = catalog_of(profile, edits->arena);
    Fit fit = {.functions = model->described.functions.count};
    for (uint32_t i = 0; i < fit.functions; i++) {
        const SourceFunction *function = &model->described.functions.items[i];
        const Definition *definition = &model->syntax->definitions.items[i];
        if (function->reason)
            continue;
        Evidence evidence = find_evidence(&catalog, function,
                                          model->described.files.items[function->span.file].path);
        fit.fitting += evidence.fits;
        fit.changed += evidence.is_known && !evidence.fits;
        fit.counts += evidence.branch_counts;
        if (!evidence.fits)
            continue;
        fit.applied += hint_branches(edits, function, &model->controls[i], &evidence);
        hint_function(edits, &catalog, function, definition,
                      traits_of(model->syntax, token_text(model->unit, definition->name)),
                      &evidence);
    }
    return fit;
}
