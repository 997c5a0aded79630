#include "profile/merge.h"

#include "profile/paths.h"

static int compare_targets(const void *left, const void *right)
{
    const ProfileTarget *a = left, *b = right;
    int order = compare_numbers(a->block, b->block);
    return order ? order : compare_numbers(a->target, b->target);
}

void merge_equal_targets(ProfileFunction *function)
{
    vec_sort(&function->targets, compare_targets);
    ProfileTarget *targets = function->targets.items;
    uint32_t kept = 0;
    for (uint32_t i = 0; i < function->targets.count; i++) {
        if (kept > 0 && compare_targets(&targets[kept - 1], &targets[i]) == 0)
            targets[kept - 1].count += targets[i].count;
        else
            targets[kept++] = targets[i];
    }
    function->targets.count = kept;
}

static bool have_same_graph(const ProfileFunction *a, const ProfileFunction *b)
{
    if (a->blocks.count != b->blocks.count || a->edges.count != b->edges.count)
        return false;
    for (uint32_t i = 0; i < a->blocks.count; i++)
        if (a->blocks.items[i].address != b->blocks.items[i].address ||
            a->blocks.items[i].instruction_count != b->blocks.items[i].instruction_count)
            return false;
    for (uint32_t i = 0; i < a->edges.count; i++)
        if (a->edges.items[i].from != b->edges.items[i].from ||
            a->edges.items[i].to != b->edges.items[i].to)
            return false;
    return true;
}

static void add_counts(ProfileFunction *sum, const ProfileFunction *other, Arena *arena)
{
    sum->calls += other->calls;
    sum->instructions_run += other->instructions_run;
    for (uint32_t i = 0; i < sum->blocks.count; i++)
        sum->blocks.items[i].count += other->blocks.items[i].count;
    for (uint32_t i = 0; i < sum->edges.count; i++)
        sum->edges.items[i].count += other->edges.items[i].count;
    VEC_EACH (target, &other->targets)
        vec_push(arena, &sum->targets, *target);
    merge_equal_targets(sum);
    VEC_EACH (path, &other->paths)
        vec_push(arena, &sum->paths, *path);
    paths_sort(sum);
}

static void add_coverage(ProfileFunction *sum, const ProfileFunction *other)
{
    sum->calls |= other->calls;
    sum->instructions_run = 0;
    for (uint32_t i = 0; i < sum->blocks.count; i++) {
        ProfileBlock *block = &sum->blocks.items[i];
        block->count |= other->blocks.items[i].count;
        sum->instructions_run += block->count * block->instruction_count;
    }
    for (uint32_t i = 0; i < sum->edges.count; i++)
        sum->edges.items[i].count |= other->edges.items[i].count;
}

/* Returns false if counts had to be dropped. */
static bool merge_function(ProfileFunction *sum, const ProfileFunction *other, ProfileMode mode,
                           Arena *arena)
{
    if (have_same_graph(sum, other)) {
        if (mode == PROFILE_COVER)
            add_coverage(sum, other);
        else
            add_counts(sum, other, arena);
        return true;
    }
    bool both_ran = sum->blocks.count > 0 && other->blocks.count > 0;
    if (other->instructions_run > sum->instructions_run)
        *sum = *other;
    return !both_ran;
}

void merge_module(ProfileModule *module, const ProfileModule *other, Arena *arena)
{
    ProfileModule known = *module;
    VEC_EACH (function, &other->functions) {
        uint32_t index = vec_count_below(&known.functions, function->address);
        if (index == known.functions.count ||
            known.functions.items[index].address != function->address)
            vec_push(arena, &module->functions, *function);
        else if (!merge_function(&module->functions.items[index], function, module->mode, arena))
            module->counts_lost = true;
        known.functions.items = module->functions.items;
    }
    vec_sort(&module->functions, compare_leading_address);

    module->instructions_run = 0;
    VEC_EACH (function, &module->functions)
        module->instructions_run += function->instructions_run;
    module->runs += other->runs;
    module->cut_off |= other->cut_off;
    module->counters_shared |= other->counters_shared;
    module->counts_lost |= other->counts_lost;
    module->targets_lost |= other->targets_lost;
}
