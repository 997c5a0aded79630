#include "study/code_sum.h"

#include "base/hash.h"
#include "profile/counts.h"

enum { REGION_PLACE, BRANCH_PLACE, REGION_KEY, BRANCH_KEY };

int compare_source_spans(const SourceSpan *a, const SourceSpan *b)
{
    int order = compare_numbers(a->file, b->file);
    order = order ? order : compare_numbers(a->line, b->line);
    order = order ? order : compare_numbers(a->column, b->column);
    order = order ? order : compare_numbers(b->end_line, a->end_line);
    return order ? order : compare_numbers(b->end_column, a->end_column);
}

void adder_begin(CodeAdder *adder, uint64_t owner)
{
    adder->owner = owner;
    adder->repeats = (IndexMap){0};
    arena_reset(&adder->scratch);
}

void adder_free(CodeAdder *adder)
{
    arena_free(&adder->own);
    arena_free(&adder->scratch);
}

/* Where a copy has several things alike, its nth meets the nth of the others. */
static uint64_t identify(CodeAdder *adder, uint64_t likeness)
{
    uint32_t repeat = map_get(&adder->repeats, likeness) + 1;
    map_put(&adder->scratch, &adder->repeats, likeness, repeat);
    return hash_numbers(adder->owner, likeness, repeat);
}

/* All that is in a macro has one place, so there the key has to tell. */
static uint64_t hash_place(SourceSpan span, bool is_in_macro, uint32_t key)
{
    return hash_numbers(span.file, span.line, span.column, span.end_line, span.end_column,
                        is_in_macro ? (uint64_t)key + 1 : 0);
}

static uint64_t region_key(CodeAdder *adder, const SourceRegion *region)
{
    return identify(adder, hash_numbers(REGION_KEY, region->kind, region->key));
}

static uint64_t branch_key(CodeAdder *adder, const SourceBranch *branch)
{
    return identify(adder, hash_numbers(BRANCH_KEY, branch->arms.count, branch->key));
}

/* Both check what they find, since a profile could be made so that hashes collide. */
static SourceRegion *find_region(const CodeAdder *adder, const CodeSum *sum, uint64_t identity)
{
    uint32_t index = map_get(&adder->indexes, identity);
    return index < sum->regions.count ? &sum->regions.items[index] : NULL;
}

static SourceBranch *find_branch(const CodeAdder *adder, const CodeSum *sum, uint64_t identity,
                                 uint32_t arm_count)
{
    uint32_t index = map_get(&adder->indexes, identity);
    bool fits = index < sum->branches.count && sum->branches.items[index].arms.count == arm_count;
    return fits ? &sum->branches.items[index] : NULL;
}

static bool add_to_region(SourceRegion *sum, const SourceRegion *region)
{
    if (sum)
        sum->count = count_sum(sum->count, region->count);
    return sum != NULL;
}

static bool add_to_branch(SourceBranch *sum, const SourceBranch *branch)
{
    for (uint32_t i = 0; sum && i < branch->arms.count; i++)
        sum->arms.items[i].count = count_sum(sum->arms.items[i].count, branch->arms.items[i].count);
    return sum != NULL;
}

void add_region_by_place(CodeAdder *adder, CodeSum *sum, const SourceRegion *region)
{
    uint64_t place = hash_place(region->span, region->is_in_macro, region->key);
    uint64_t identity = identify(adder, hash_numbers(REGION_PLACE, region->kind, place));
    if (add_to_region(find_region(adder, sum, identity), region))
        return;
    map_put(&adder->own, &adder->indexes, identity, sum->regions.count);
    vec_push(adder->arena, &sum->regions, *region);
}

void add_branch_by_place(CodeAdder *adder, CodeSum *sum, const SourceBranch *branch)
{
    uint64_t place = hash_place(branch->span, branch->is_in_macro, branch->key);
    VEC_EACH (arm, &branch->arms)
        place = hash_numbers(place, hash_place(arm->span, false, 0));
    uint64_t identity = identify(adder, hash_numbers(BRANCH_PLACE, place));
    if (add_to_branch(find_branch(adder, sum, identity, branch->arms.count), branch))
        return;
    map_put(&adder->own, &adder->indexes, identity, sum->branches.count);
    vec_push(adder->arena, &sum->branches, *branch);
    vec_keep(adder->arena, &vec_last(&sum->branches).arms);
}

void learn_keys(CodeAdder *adder, const CodeSum *sum)
{
    for (uint32_t i = 0; i < sum->regions.count; i++)
        map_put(&adder->own, &adder->indexes, region_key(adder, &sum->regions.items[i]), i);
    for (uint32_t i = 0; i < sum->branches.count; i++)
        map_put(&adder->own, &adder->indexes, branch_key(adder, &sum->branches.items[i]), i);
}

SourceRegion *region_by_key(CodeAdder *adder, const CodeSum *sum, const SourceRegion *region)
{
    return find_region(adder, sum, region_key(adder, region));
}

SourceBranch *branch_by_key(CodeAdder *adder, const CodeSum *sum, const SourceBranch *branch)
{
    return find_branch(adder, sum, branch_key(adder, branch), branch->arms.count);
}

void add_by_keys(CodeAdder *adder, CodeSum *sum, const SourceFunction *copy)
{
    VEC_EACH (region, &copy->regions)
        add_to_region(region_by_key(adder, sum, region), region);
    VEC_EACH (branch, &copy->branches)
        add_to_branch(branch_by_key(adder, sum, branch), branch);
}
