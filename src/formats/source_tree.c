#include "formats/source_tree.h"

#include <math.h>
#include <string.h>
#include <xxhash.h>

#include "base/prefixes.h"

/* clang cuts counts off at 32 bits, after its inference has added some of them up. */
static const double MAX_COUNT = INT32_MAX;
static const double MAX_WEIGHT = 0x1p62;
static const double MAX_CORRECTED_PART = 0.025;

typedef struct {
    uint64_t rank;
    uint32_t index;
} Ranked;

static uint64_t pair(uint32_t high, uint32_t low)
{
    return (uint64_t)high << 32 | low;
}

uint32_t tree_name(SourceTree *tree, const char *text, size_t length)
{
    for (uint64_t hash = XXH3_64bits(text, length);; hash++) {
        uint32_t name = map_get(&tree->name_index, hash);
        if (name == NO_INDEX) {
            char *copy = memcpy(arena_array(&tree->arena, char, length + 1), text, length);
            map_put(&tree->arena, &tree->name_index, hash, tree->names.count);
            vec_push(&tree->arena, &tree->names, copy);
            return tree->names.count - 1;
        }
        if (spells(text, length, tree->names.items[name]))
            return name;
    }
}

uint32_t tree_find_body(const SourceTree *tree, uint32_t caller, uint32_t name)
{
    return map_get(&tree->body_index, pair(caller, name));
}

uint32_t tree_find_site(const SourceTree *tree, uint32_t body, uint32_t key)
{
    return map_get(&tree->site_index, pair(body, key));
}

uint32_t tree_body(SourceTree *tree, uint32_t caller, uint32_t name)
{
    uint32_t body = tree_find_body(tree, caller, name);
    if (body != NO_INDEX)
        return body;
    uint32_t depth =
        caller == NO_INDEX ? 0 : tree->bodies.items[tree->sites.items[caller].body].depth + 1;
    if (depth > MAX_TREE_DEPTH)
        return NO_INDEX;
    map_put(&tree->arena, &tree->body_index, pair(caller, name), tree->bodies.count);
    vec_push(&tree->arena, &tree->bodies,
             (Body){.name = name, .caller = caller, .depth = depth, .first_site = NO_INDEX});
    return tree->bodies.count - 1;
}

uint32_t tree_site(SourceTree *tree, uint32_t body, uint32_t key)
{
    uint32_t site = tree_find_site(tree, body, key);
    if (site != NO_INDEX)
        return site;
    map_put(&tree->arena, &tree->site_index, pair(body, key), tree->sites.count);
    vec_push(&tree->arena, &tree->sites,
             (Site){.body = body, .key = key, .first_callee = NO_INDEX});
    return tree->sites.count - 1;
}

void tree_add_count(SourceTree *tree, uint32_t site, double count)
{
    tree->sites.items[site].count += count;
    tree->sites.items[site].has_count = true;
}

/* A site ran at least as often as it made calls. */
static void cover_calls(SourceTree *tree, Arena *scratch)
{
    double *calls = arena_array(scratch, double, tree->sites.count);
    VEC_EACH (body, &tree->bodies) {
        body->calls = MAX(body->calls, body->calls_to_parts);
        if (body->caller == NO_INDEX || body->calls <= 0)
            continue;
        Site *site = &tree->sites.items[body->caller];
        if (tree->counts_passes && site->count > 0)
            continue;
        calls[body->caller] += body->calls;
        site->count = MAX(site->count, calls[body->caller]);
        site->has_count = true;
    }
}

/* What ran stays above zero. */
static double scaled(double count, double divisor)
{
    return count > 0 ? fmin(fmax(round(count / divisor), 1), MAX_WEIGHT) : 0;
}

static void scale(SourceTree *tree)
{
    double largest = 0;
    VEC_EACH (site, &tree->sites)
        largest = MAX(largest, site->count);
    VEC_EACH (body, &tree->bodies)
        largest = MAX(largest, body->calls);
    double divisor = tree->divisor = fmax(ceil(largest / MAX_COUNT), 1);
    VEC_EACH (site, &tree->sites)
        site->count = scaled(site->count, divisor);
    VEC_EACH (body, &tree->bodies) {
        body->calls = scaled(body->calls, divisor);
        body->weight = body->own_weight = scaled(body->own_weight, divisor);
    }
}

static void add_up_weights(SourceTree *tree)
{
    for (uint32_t i = tree->bodies.count; i-- > 0;) {
        const Body *body = &tree->bodies.items[i];
        if (body->caller == NO_INDEX)
            continue;
        Body *caller = &tree->bodies.items[tree->sites.items[body->caller].body];
        caller->weight = fmin(caller->weight + body->weight, MAX_WEIGHT);
    }
}

static int compare_ranked(const void *left, const void *right)
{
    const Ranked *a = left, *b = right;
    return a->rank != b->rank ? compare_numbers(a->rank, b->rank)
                              : compare_numbers(b->index, a->index);
}

void tree_limit_corrections(SourceTree *tree)
{
    VEC(Ranked) order = {0};
    double budget = 0;
    for (uint32_t i = 0; i < tree->sites.count; i++) {
        const Site *site = &tree->sites.items[i];
        budget += MAX_CORRECTED_PART * site->hottest;
        if (site->hottest <= 0 || site->count == site->hottest)
            continue;
        double likeness = MIN(site->count, site->hottest) / MAX(site->count, site->hottest);
        vec_push(&tree->arena, &order, (Ranked){(uint64_t)(likeness * UINT32_MAX), i});
    }
    vec_sort(&order, compare_ranked);
    VEC_EACH (item, &order) {
        Site *site = &tree->sites.items[item->index];
        double correction = fabs(site->count - site->hottest);
        if (correction <= budget)
            budget -= correction;
        else
            site->count = site->hottest;
    }
}

static void link_sites(SourceTree *tree, Arena *scratch)
{
    VEC(Ranked) order = {0};
    for (uint32_t i = 0; i < tree->sites.count; i++)
        vec_push(scratch, &order, (Ranked){UINT32_MAX - tree->sites.items[i].key, i});
    vec_sort(&order, compare_ranked);
    VEC_EACH (item, &order) {
        Site *site = &tree->sites.items[item->index];
        site->next = tree->bodies.items[site->body].first_site;
        tree->bodies.items[site->body].first_site = item->index;
    }
}

/* A function is not cold because only its inlined copies ran. */
static void link_bodies(SourceTree *tree, Arena *scratch)
{
    VEC(Ranked) order = {0};
    bool *ran = arena_array(scratch, bool, tree->names.count);
    for (uint32_t i = 0; i < tree->bodies.count; i++) {
        const Body *body = &tree->bodies.items[i];
        ran[body->name] |= body->weight > 0 || body->calls > 0;
        vec_push(scratch, &order, (Ranked){(uint64_t)MAX(body->weight, body->calls), i});
    }
    vec_sort(&order, compare_ranked);
    tree->first_body = NO_INDEX;
    VEC_EACH (item, &order) {
        Body *body = &tree->bodies.items[item->index];
        bool is_top = body->caller == NO_INDEX;
        uint32_t *first =
            is_top ? &tree->first_body : &tree->sites.items[body->caller].first_callee;
        body->never_ran &= !ran[body->name] && body->first_site != NO_INDEX;
        if (is_top && body->weight <= 0 && !body->never_ran)
            continue;
        body->next = *first;
        *first = item->index;
    }
}

bool tree_finish(SourceTree *tree)
{
    Arena scratch = {0};
    cover_calls(tree, &scratch);
    scale(tree);
    add_up_weights(tree);
    link_sites(tree, &scratch);
    link_bodies(tree, &scratch);
    arena_free(&scratch);
    return tree->first_body != NO_INDEX && tree->bodies.items[tree->first_body].weight > 0;
}
