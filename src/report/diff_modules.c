/* diff_modules.c - which module of one profile is which of the other: by identity, then by file
 * name, then by the functions that they have in common. */
#include "profile/counts.h"
#include "report/diff_findings.h"
#include "report/facts.h"
#include "rewrite/carry_over.h"

/* Only the costliest are tried against each other. */
enum { MAX_STRANGERS = 8 };
static const double LEAST_SHARE_IN_COMMON = 0.5;

typedef struct {
    const Profile *profiles[SIDE_COUNT];
    Pairing pairing; /* of each file's best module */
} Files;

static const ProfileModule *module_at(const Files *files, Side side, uint32_t index)
{
    return &files->profiles[side]->modules.items[index];
}

static bool is_free(const Diff *diff, const Files *files, Side side, uint32_t index)
{
    return study_is_best(&diff->studies[side], index) && !is_paired(&files->pairing, side, index);
}

static void pair_known_files(const Diff *diff, Files *files, bool by_name)
{
    const Profile *old = files->profiles[SIDE_OLD];
    for (uint32_t i = 0; i < files->pairing.counts[SIDE_NEW]; i++) {
        if (!is_free(diff, files, SIDE_NEW, i))
            continue;
        const ProfileModule *module = module_at(files, SIDE_NEW, i);
        const ProfileModule *found =
            by_name ? find_namesake(old, module->path) : profile_find_module(old, module->identity);
        if (found && is_free(diff, files, SIDE_OLD, (uint32_t)(found - old->modules.items)))
            pair(&files->pairing, (uint32_t)(found - old->modules.items), i);
    }
}

/* The larger of the two shares of execution that lie in functions with a partner. */
static double share_in_common(const ProfileModule *old, const ProfileModule *new)
{
    Arena scratch = {0};
    ModuleMatch match = match_functions(old, new, &scratch);
    double shares[SIDE_COUNT] = {0};
    for (Side side = SIDE_OLD; side < SIDE_COUNT; side++) {
        const ProfileModule *module = match.modules[side];
        for (uint32_t i = 0; i < module->functions.count; i++)
            if (is_paired(&match.functions, side, i))
                shares[side] +=
                    share_of(function_cost(&module->functions.items[i]), module_cost(module));
    }
    arena_free(&scratch);
    return MAX(shares[SIDE_OLD], shares[SIDE_NEW]);
}

typedef struct {
    uint64_t rank;
    uint32_t index;
} Stranger;

typedef VEC(Stranger) Strangers;

static int compare_strangers(const void *left, const void *right)
{
    const Stranger *a = left, *b = right;
    int order = compare_numbers(a->rank, b->rank);
    return order ? order : compare_numbers(a->index, b->index);
}

static Strangers list_strangers(Diff *diff, const Files *files, Side side)
{
    Strangers list = {0};
    for (uint32_t i = 0; i < files->pairing.counts[side]; i++)
        if (is_free(diff, files, side, i))
            vec_push(&diff->arena, &list, (Stranger){~module_cost(module_at(files, side, i)), i});
    vec_sort(&list, compare_strangers);
    list.count = MIN(list.count, MAX_STRANGERS);
    return list;
}

static void pair_strangers(Diff *diff, Files *files)
{
    Strangers olds = list_strangers(diff, files, SIDE_OLD);
    Strangers news = list_strangers(diff, files, SIDE_NEW);
    VEC_EACH (new, &news) {
        uint32_t best = NO_INDEX;
        double most = LEAST_SHARE_IN_COMMON;
        VEC_EACH (old, &olds) {
            if (is_paired(&files->pairing, SIDE_OLD, old->index))
                continue;
            double share = share_in_common(module_at(files, SIDE_OLD, old->index),
                                           module_at(files, SIDE_NEW, new->index));
            best = share > most ? old->index : best;
            most = MAX(most, share);
        }
        if (best != NO_INDEX)
            pair(&files->pairing, best, new->index);
    }
}

/* A file may have been recorded in several modes. */
static void choose_common_mode(const Files *files, ModulePair *pair)
{
    for (size_t i = 0; i < COUNT(MODES_BEST_FIRST); i++) {
        const ProfileModule *found[SIDE_COUNT];
        for (Side side = SIDE_OLD; side < SIDE_COUNT; side++)
            found[side] = profile_find_in_mode(files->profiles[side], pair->modules[side]->identity,
                                               MODES_BEST_FIRST[i]);
        if (found[SIDE_OLD] && found[SIDE_NEW]) {
            memcpy(pair->modules, found, sizeof found);
            return;
        }
    }
}

static void settle_modes(ModulePair *pair, ProfileMode old, ProfileMode new)
{
    pair->has_coverage = !counts_are_estimates(old) && !counts_are_estimates(new);
    bool has_cover = old == PROFILE_COVER || new == PROFILE_COVER;
    pair->is_comparable = pair->has_coverage || !has_cover;
    pair->only_coverage = pair->has_coverage && has_cover;
    pair->units[SIDE_OLD] = pair->only_coverage ? PROFILE_COVER : old;
    pair->units[SIDE_NEW] = pair->only_coverage ? PROFILE_COVER : new;
}

uint64_t block_cost(const ModulePair *pair, const ProfileBlock *block)
{
    return count_product(pair->only_coverage ? block->count != 0 : block->count,
                         block->instruction_count);
}

uint64_t paired_function_cost(const ModulePair *pair, const ProfileFunction *function)
{
    if (!pair->only_coverage)
        return function_cost(function);
    uint64_t cost = 0;
    VEC_EACH (block, &function->blocks)
        cost += block_cost(pair, block);
    return cost;
}

static uint64_t paired_module_cost(const ModulePair *pair, const ProfileModule *module)
{
    if (!pair->only_coverage)
        return module_cost(module);
    uint64_t cost = 0;
    VEC_EACH (function, &module->functions)
        cost += paired_function_cost(pair, function);
    return cost;
}

static void add_up_costs(Diff *diff, Side side)
{
    uint64_t totals[PROFILE_SAMPLE + 1] = {0};
    VEC_EACH (frame, &diff->studies[side].profile.frames)
        if (frame->module == NO_INDEX)
            totals[PROFILE_SAMPLE] = count_sum(totals[PROFILE_SAMPLE], frame->count);
    VEC_EACH (pair, &diff->modules) {
        uint64_t *total = &totals[pair->units[side]];
        pair->costs[side] = pair->modules[side] ? paired_module_cost(pair, pair->modules[side]) : 0;
        *total = count_sum(*total, pair->costs[side]);
    }
    VEC_EACH (pair, &diff->modules)
        pair->totals[side] = totals[pair->units[side]];
}

static void list_pairs(Diff *diff, const Files *files)
{
    for (uint32_t i = 0; i < files->pairing.counts[SIDE_NEW]; i++) {
        if (!is_paired(&files->pairing, SIDE_NEW, i))
            continue;
        ModulePair pair = {
            .modules = {module_at(files, SIDE_OLD, files->pairing.partners[SIDE_NEW][i]),
                        module_at(files, SIDE_NEW, i)}};
        choose_common_mode(files, &pair);
        settle_modes(&pair, pair.modules[SIDE_OLD]->mode, pair.modules[SIDE_NEW]->mode);
        vec_push(&diff->arena, &diff->modules, pair);
    }
}

/* What its absence means depends on the mode in which the other profile has the modules like it. */
static void add_lone_module(Diff *diff, uint32_t pair_count, Side side, const ProfileModule *module)
{
    ModulePair lone = {0};
    settle_modes(&lone, module->mode, module->mode);
    for (uint32_t i = 0; i < pair_count; i++) {
        const ModulePair *like = &diff->modules.items[i];
        if (like->is_comparable && like->modules[side]->mode == module->mode)
            settle_modes(&lone, like->units[SIDE_OLD], like->units[SIDE_NEW]);
    }
    lone.modules[side] = module;
    vec_push(&diff->arena, &diff->modules, lone);
}

void pair_modules(Diff *diff)
{
    const Profile *old = &diff->studies[SIDE_OLD].profile, *new = &diff->studies[SIDE_NEW].profile;
    Files files = {{old, new}, pairing_start(old->modules.count, new->modules.count, &diff->arena)};
    pair_known_files(diff, &files, false);
    pair_known_files(diff, &files, true);
    pair_strangers(diff, &files);
    list_pairs(diff, &files);
    uint32_t pair_count = diff->modules.count;
    for (Side side = SIDE_OLD; side < SIDE_COUNT; side++)
        for (uint32_t i = 0; i < files.pairing.counts[side]; i++)
            if (is_free(diff, &files, side, i))
                add_lone_module(diff, pair_count, side, module_at(&files, side, i));
    add_up_costs(diff, SIDE_OLD);
    add_up_costs(diff, SIDE_NEW);
}
