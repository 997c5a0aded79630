/* diff_functions.c - what got hotter or colder, and how much two profiles overlap: the sum, over
 * their blocks, of the smaller of its two shares. A function without two graphs counts as a block.
 */
#include <math.h>

#include "profile/counts.h"
#include "report/diff_findings.h"
#include "report/facts.h"

typedef struct {
    Diff *diff;
    const DiffOptions *options;
    VEC(FunctionPair) functions;
    bool has_match;                                  /* for the patterns of functions */
    uint64_t totals[SIDE_COUNT][PROFILE_SAMPLE + 1]; /* of what is compared, by kind of cost */
} Comparison;

void add_finding(Diff *diff, FindingKind kind, Finding finding)
{
    finding.sequence = diff->findings[kind].count;
    vec_push(&diff->arena, &diff->findings[kind], finding);
}

static ModuleMatch match_by_address(const ProfileModule *old, const ProfileModule *new,
                                    Arena *arena)
{
    ModuleMatch match = {{old, new},
                         pairing_start(old->functions.count, new->functions.count, arena)};
    for (uint32_t i = 0; i < new->functions.count; i++) {
        const ProfileFunction *same = function_with_entry(old, new->functions.items[i].address);
        if (same)
            pair(&match.functions, (uint32_t)(same - old->functions.items), i);
    }
    return match;
}

static void match_modules(ModulePair *pair, Arena *arena)
{
    const ProfileModule *old = pair->modules[SIDE_OLD], *new = pair->modules[SIDE_NEW];
    if (is_same_build(pair)) {
        pair->match = match_by_address(old, new, arena);
    } else {
        pair->match = match_functions(old, new, arena);
        match_changed_functions(&pair->match);
    }
}

static bool is_selected(const Comparison *comparison, const FunctionPair *pair)
{
    const ProfileFunction *old = pair->functions[SIDE_OLD], *new = pair->functions[SIDE_NEW];
    const Patterns *patterns = &comparison->options->functions;
    return patterns->count == 0 ||
           (new != NULL &&patterns_match_function(patterns, new->name, new->address)) ||
           (old != NULL && patterns_match_function(patterns, old->name, old->address));
}

static bool is_measured(const FunctionPair *pair, Side side)
{
    return !pair->functions[side] || !pair->functions[side]->reason ||
           pair->modules->modules[side]->mode == PROFILE_SAMPLE;
}

static void add_function(Comparison *comparison, FunctionPair pair)
{
    ModulePair *modules = pair.modules;
    for (Side side = SIDE_OLD; side < SIDE_COUNT; side++)
        if (pair.functions[side])
            pair.costs[side] = paired_function_cost(modules, pair.functions[side]);
    bool ran = pair.costs[SIDE_OLD] || pair.costs[SIDE_NEW];
    if ((!ran && comparison->has_match) || !is_selected(comparison, &pair))
        return;
    comparison->has_match = true;
    if (!is_measured(&pair, SIDE_OLD) || !is_measured(&pair, SIDE_NEW)) {
        modules->unmeasured += ran;
        return;
    }
    for (Side side = SIDE_OLD; side < SIDE_COUNT; side++) {
        uint64_t *total = &comparison->totals[side][modules->units[side]];
        *total = count_sum(*total, pair.costs[side]);
        modules->compared[side] = count_sum(modules->compared[side], pair.costs[side]);
    }
    if (ran)
        vec_push(&comparison->diff->arena, &comparison->functions, pair);
}

static void list_functions(Comparison *comparison, ModulePair *modules)
{
    if (has_both(modules))
        match_modules(modules, &comparison->diff->arena);
    for (Side side = SIDE_OLD; side < SIDE_COUNT; side++) {
        const ProfileModule *module = modules->modules[side];
        for (uint32_t i = 0; module && i < module->functions.count; i++) {
            uint32_t partner =
                has_both(modules) ? modules->match.functions.partners[side][i] : NO_INDEX;
            if (side == SIDE_OLD && partner != NO_INDEX)
                continue;
            FunctionPair pair = {.modules = modules};
            pair.functions[side] = &module->functions.items[i];
            if (partner != NO_INDEX)
                pair.functions[SIDE_OLD] = &modules->modules[SIDE_OLD]->functions.items[partner];
            add_function(comparison, pair);
        }
    }
}

static void compare_heat(Diff *diff, const FunctionPair *pair)
{
    const ModulePair *modules = pair->modules;
    uint64_t old = pair->costs[SIDE_OLD], new = pair->costs[SIDE_NEW];
    double change =
        share_of(new, modules->totals[SIDE_NEW]) - share_of(old, modules->totals[SIDE_OLD]);
    Finding finding = {fabs(change), .pair = pair, {old, new}};
    if (old == 0 || new == 0) {
        add_finding(diff, new ? FOUND_APPEARED : FOUND_VANISHED, finding);
        return;
    }
    if (modules->only_coverage)
        return;
    if (finding.size >= LEAST_CHANGE_OF_SHARE) {
        add_finding(diff, change > 0 ? FOUND_HOTTER : FOUND_COLDER, finding);
    } else if (has_counts(modules) && old != new) {
        finding.size = 0;
        add_finding(diff, new > old ? FOUND_HOTTER : FOUND_COLDER, finding);
    }
}

static void add_overlap(Comparison *comparison, ModulePair *modules, uint64_t old, uint64_t new)
{
    modules->similarity += fmin(share_of(old, modules->compared[SIDE_OLD]),
                                share_of(new, modules->compared[SIDE_NEW]));
    comparison->diff->similarity +=
        fmin(share_of(old, comparison->totals[SIDE_OLD][modules->units[SIDE_OLD]]),
             share_of(new, comparison->totals[SIDE_NEW][modules->units[SIDE_NEW]]));
}

static void compare_function(Comparison *comparison, const FunctionPair *pair, Arena *scratch)
{
    compare_heat(comparison->diff, pair);
    Pairing blocks = compare_graphs(comparison->diff, pair, scratch);
    if (blocks.counts[SIDE_OLD] == 0)
        add_overlap(comparison, pair->modules, pair->costs[SIDE_OLD], pair->costs[SIDE_NEW]);
    for (uint32_t i = 0; i < blocks.counts[SIDE_OLD]; i++) {
        uint32_t partner = blocks.partners[SIDE_OLD][i];
        if (partner != NO_INDEX)
            add_overlap(
                comparison, pair->modules,
                block_cost(pair->modules, &pair->functions[SIDE_OLD]->blocks.items[i]),
                block_cost(pair->modules, &pair->functions[SIDE_NEW]->blocks.items[partner]));
    }
}

/* Each kind of cost has shares that add up to one. Two sides on which nothing ran are the same. */
static void finish_similarity(const Comparison *comparison)
{
    Diff *diff = comparison->diff;
    uint32_t kinds[SIDE_COUNT] = {0};
    for (Side side = SIDE_OLD; side < SIDE_COUNT; side++)
        for (ProfileMode mode = PROFILE_EXACT; mode <= PROFILE_SAMPLE; mode++)
            kinds[side] += comparison->totals[side][mode] > 0;
    uint32_t most = MAX(kinds[SIDE_OLD], kinds[SIDE_NEW]);
    diff->similarity = most ? fmin(diff->similarity / most, 1) : 1;
    VEC_EACH (pair, &diff->modules)
        pair->similarity =
            pair->compared[SIDE_OLD] || pair->compared[SIDE_NEW] ? fmin(pair->similarity, 1) : 1;
}

static double change_of_count(const Finding *finding)
{
    return fabs((double)finding->counts[SIDE_NEW] - (double)finding->counts[SIDE_OLD]);
}

static int compare_largest_first(const void *left, const void *right)
{
    const Finding *a = left, *b = right;
    double lead = a->size != b->size ? a->size - b->size : change_of_count(a) - change_of_count(b);
    return lead != 0 ? (lead < 0) - (lead > 0) : compare_numbers(a->sequence, b->sequence);
}

static bool select_modules(Diff *diff, const DiffOptions *options, Error *err)
{
    const ModulePair *refused = NULL;
    bool has_selected = false, has_comparable = false;
    VEC_EACH (pair, &diff->modules) {
        for (Side side = SIDE_OLD; side < SIDE_COUNT; side++)
            pair->is_selected |= pair->modules[side] &&
                                 patterns_match_file(&options->modules, pair->modules[side]->path);
        has_selected |= pair->is_selected;
        has_comparable |= pair->is_selected && pair->is_comparable && has_both(pair);
        refused = pair->is_selected && !pair->is_comparable ? pair : refused;
    }
    if (refused && !has_comparable)
        return error_set(err, "%s has mode %s and %s has mode %s: " WHY_NOT_COMPARABLE,
                         options->names[SIDE_OLD], profile_mode_name(refused->units[SIDE_OLD]),
                         options->names[SIDE_NEW], profile_mode_name(refused->units[SIDE_NEW]));
    return has_selected || options->modules.count == 0 || diff->source_has_file ||
           error_set(err, "no module matches --module '%s'", options->modules.items[0]);
}

bool compare_modules(Diff *diff, const DiffOptions *options, Error *err)
{
    if (!select_modules(diff, options, err))
        return false;
    Comparison comparison = {
        diff, options, .has_match = options->functions.count == 0 || diff->source_has_function};
    VEC_EACH (pair, &diff->modules)
        if (pair->is_selected && pair->is_comparable)
            list_functions(&comparison, pair);
    if (!comparison.has_match)
        return error_set(err, "no function matches --function '%s'", options->functions.items[0]);

    Arena scratch = {0};
    VEC_EACH (pair, &comparison.functions) {
        arena_reset(&scratch);
        compare_function(&comparison, pair, &scratch);
    }
    arena_free(&scratch);
    finish_similarity(&comparison);
    for (FindingKind kind = 0; kind < FINDING_KINDS; kind++)
        vec_sort(&diff->findings[kind], compare_largest_first);
    return true;
}
