/* merge.c - whatever is not a count is combined by a rule such as "the least" or "either", which
 * gives the same result in any order. */
#include "profile/merge.h"

#include <string.h>

#include "profile/counts.h"
#include "profile/paths.h"
#include "profile/totals.h"

static int compare_targets(const void *left, const void *right)
{
    const ProfileTarget *a = left, *b = right;
    int order = compare_numbers(a->block, b->block);
    return order ? order : compare_numbers(a->target, b->target);
}

int compare_spans(const void *left, const void *right)
{
    const ProfileSpan *a = left, *b = right;
    return a->from != b->from ? compare_numbers(a->from, b->from) : compare_numbers(a->to, b->to);
}

void merge_equal_targets(ProfileFunction *function)
{
    MERGE_EQUAL(&function->targets, compare_targets);
}

void merge_equal_samples(ProfileFunction *function)
{
    MERGE_EQUAL(&function->samples, compare_leading_address);
    MERGE_EQUAL(&function->branches, compare_spans);
    MERGE_EQUAL(&function->ranges, compare_spans);
}

static void add_samples(ProfileFunction *sum, const ProfileFunction *other, Arena *arena)
{
    VEC_EACH (sample, &other->samples)
        vec_push(arena, &sum->samples, *sample);
    VEC_EACH (branch, &other->branches)
        vec_push(arena, &sum->branches, *branch);
    VEC_EACH (range, &other->ranges)
        vec_push(arena, &sum->ranges, *range);
    merge_equal_samples(sum);
}

static int compare_graphs(const ProfileFunction *a, const ProfileFunction *b)
{
    int order = compare_numbers(a->blocks.count, b->blocks.count);
    if (order == 0)
        order = compare_numbers(a->edges.count, b->edges.count);
    for (uint32_t i = 0; order == 0 && i < a->blocks.count; i++) {
        const ProfileBlock *x = &a->blocks.items[i], *y = &b->blocks.items[i];
        order = x->address != y->address
                    ? compare_numbers(x->address, y->address)
                    : compare_numbers(x->instruction_count, y->instruction_count);
    }
    for (uint32_t i = 0; order == 0 && i < a->edges.count; i++) {
        const ProfileEdge *x = &a->edges.items[i], *y = &b->edges.items[i];
        order =
            x->from != y->from ? compare_numbers(x->from, y->from) : compare_numbers(x->to, y->to);
    }
    return order;
}

/* With no counts. */
static void copy_graph(ProfileFunction *sum, const ProfileFunction *other, Arena *arena)
{
    sum->blocks = other->blocks;
    sum->edges = other->edges;
    vec_keep(arena, &sum->blocks);
    vec_keep(arena, &sum->edges);
    VEC_EACH (block, &sum->blocks) {
        block->lengths = arena_copy(arena, block->lengths, block->instruction_count, 1);
        block->count = 0;
    }
    VEC_EACH (edge, &sum->edges)
        edge->count = 0;
    sum->calls = sum->targets.count = sum->paths.count = sum->moves.count = 0;
    sum->has_paths = false;
}

static uint64_t combine(ProfileMode mode, uint64_t a, uint64_t b)
{
    return mode == PROFILE_COVER ? a | b : count_sum(a, b);
}

static void add_block(ProfileBlock *sum, const ProfileBlock *other, ProfileMode mode)
{
    sum->count = combine(mode, sum->count, other->count);
    sum->fingerprint = MAX(sum->fingerprint, other->fingerprint);
    sum->callee = MAX(sum->callee, other->callee);
    sum->is_entry |= other->is_entry;
    sum->may_leave |= other->may_leave;
    sum->ends_paths |= other->ends_paths;
}

static void add_moves(ProfileFunction *sum, const ProfileFunction *other, Arena *arena)
{
    VEC_EACH (move, &other->moves)
        vec_push(arena, &sum->moves, *move);
    vec_sort_by_address(&sum->moves);
    uint32_t count = 0;
    VEC_EACH (move, &sum->moves) {
        ProfileMove *last = count ? &sum->moves.items[count - 1] : NULL;
        if (last && last->address == move->address) {
            last->kept = count_sum(last->kept, move->kept);
            last->moved = count_sum(last->moved, move->moved);
        } else {
            sum->moves.items[count++] = *move;
        }
    }
    sum->moves.count = count;
}

static void add_counts(ProfileFunction *sum, const ProfileFunction *other, ProfileMode mode,
                       Arena *arena)
{
    sum->calls = combine(mode, sum->calls, other->calls);
    for (uint32_t i = 0; i < sum->blocks.count; i++)
        add_block(&sum->blocks.items[i], &other->blocks.items[i], mode);
    for (uint32_t i = 0; i < sum->edges.count; i++) {
        ProfileEdge *edge = &sum->edges.items[i];
        edge->count = combine(mode, edge->count, other->edges.items[i].count);
        edge->ends_paths |= other->edges.items[i].ends_paths;
    }
    VEC_EACH (target, &other->targets)
        vec_push(arena, &sum->targets, *target);
    merge_equal_targets(sum);
    paths_add(sum, other, arena);
    add_moves(sum, other, arena);
}

/* The first in sorted order, but any text before none. */
static const char *choose_text(const char *kept, const char *other, Arena *arena)
{
    if (!other || (kept && strcmp(kept, other) <= 0))
        return kept;
    return arena_copy(arena, other, strlen(other) + 1, 1);
}

/* A file and its stripped twin have one identity, so names and sizes may differ. A hash stays with
 * the size that it was taken over. */
static void merge_head(ProfileFunction *sum, const ProfileFunction *other, Arena *arena)
{
    if (other->size != sum->size ? other->size > sum->size : other->hash > sum->hash) {
        sum->size = other->size;
        sum->hash = other->hash;
    }
    sum->name = choose_text(sum->name, other->name, arena);
    sum->reason =
        sum->reason && other->reason ? choose_text(sum->reason, other->reason, arena) : NULL;
}

static void merge_function(ProfileModule *module, ProfileFunction *sum,
                           const ProfileFunction *other, GraphChoice choice, Arena *arena)
{
    merge_head(sum, other, arena);
    add_samples(sum, other, arena);
    int order = compare_graphs(sum, other);
    if (order != 0 && sum->blocks.count > 0 && other->blocks.count > 0) {
        module->counts_lost = true;
        if (choice == KEEP_BUSIER_GRAPH && sum->instructions_run != other->instructions_run)
            order = compare_numbers(sum->instructions_run, other->instructions_run);
    }
    if (order < 0)
        copy_graph(sum, other, arena);
    if (order <= 0)
        add_counts(sum, other, module->mode, arena);
    total_function(sum);
}

static void add_new_functions(ProfileModule *module, const ProfileModule *other, Arena *arena)
{
    ProfileModule known = *module;
    VEC_EACH (function, &other->functions)
        if (!function_with_entry(&known, function->address))
            vec_push(arena, &module->functions,
                     (ProfileFunction){.address = function->address,
                                       .reason = choose_text(NULL, function->reason, arena)});
    if (known.functions.count > 0 && module->functions.count > known.functions.count)
        vec_sort_by_address(&module->functions);
}

void merge_module(ProfileModule *module, const ProfileModule *other, GraphChoice choice,
                  Arena *arena)
{
    add_new_functions(module, other, arena);
    ProfileFunction *sum = module->functions.items;
    VEC_EACH (function, &other->functions) {
        while (sum->address != function->address)
            sum++;
        merge_function(module, sum, function, choice, arena);
    }
    total_module(module);

    module->path = choose_text(module->path, other->path, arena);
    if (module->build_id.size == 0)
        module->build_id = (Bytes){arena_copy(arena, other->build_id.data, other->build_id.size, 1),
                                   other->build_id.size};
    module->runs = count_sum(module->runs, other->runs);
    module->sample_count = count_sum(module->sample_count, other->sample_count);
    add_caveat_bits(module, caveat_bits(other));
}

static int compare_files(const ProfileModule *a, const ProfileModule *b)
{
    int order = memcmp(a->identity, b->identity, MODULE_IDENTITY_BYTES);
    return order ? order : compare_numbers(a->mode, b->mode);
}

static int compare_by_file(const void *left, const void *right)
{
    const ProfileModule *a = *(ProfileModule *const *)left, *b = *(ProfileModule *const *)right;
    int order = compare_files(a, b);
    return order ? order : (a > b) - (a < b);
}

static int compare_by_path(const void *left, const void *right)
{
    const ProfileModule *a = *(ProfileModule *const *)left, *b = *(ProfileModule *const *)right;
    int order = strcmp(a->path, b->path);
    return order ? order : compare_files(a, b);
}

typedef VEC(ProfileModule *) ModuleList;

/* Returns the modules that are left. `heirs` gets, for each module, the one that has its counts. */
static ModuleList fold_modules(Profile *profile, uint32_t *heirs, Arena *scratch)
{
    ModuleList all = {0}, left = {0};
    VEC_EACH (module, &profile->modules)
        vec_push(scratch, &all, module);
    vec_sort(&all, compare_by_file);
    VEC_EACH (module, &all) {
        if (left.count > 0 && compare_files(vec_last(&left), *module) == 0)
            merge_module(vec_last(&left), *module, KEEP_BUSIER_GRAPH, &profile->arena);
        else
            vec_push(scratch, &left, *module);
        heirs[*module - profile->modules.items] =
            (uint32_t)(vec_last(&left) - profile->modules.items);
    }
    return left;
}

void merge_equal_modules(Profile *profile)
{
    Arena scratch = {0};
    uint32_t *heirs = arena_indexes(&scratch, profile->modules.count);
    uint32_t *numbers = arena_indexes(&scratch, profile->modules.count);
    ModuleList order = fold_modules(profile, heirs, &scratch);
    vec_sort(&order, compare_by_path);

    ProfileModule *sorted = arena_reserve(&profile->arena, order.count, sizeof *sorted);
    for (uint32_t i = 0; i < order.count; i++) {
        sorted[i] = *order.items[i];
        numbers[order.items[i] - profile->modules.items] = i;
    }
    VEC_EACH (frame, &profile->frames)
        if (frame->module != NO_INDEX)
            frame->module = numbers[heirs[frame->module]];
    profile->modules.items = sorted;
    profile->modules.count = profile->modules.capacity = order.count;
    arena_free(&scratch);
}
