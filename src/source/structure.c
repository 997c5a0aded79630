/* structure.c - the hash covers the control constructs that are written in the function. It leaves
 * out macros, which differ between compilers and their options, and the arguments of calls, since
 * one compiler's function is another's macro.
 *
 * Those constructs cut the text into stretches. A key names a stretch, and the how-manieth of its
 * kind the region or branch is there. In a macro or a call, which are groups, it names the group's
 * shape too, so that a group that has changed takes no other's counts. */
#include "source/structure.h"

#include <xxhash.h>

enum { END_OF_PART = 0x100, NO_PART, KIND_OF_CONDITION = 0x10, KIND_OF_SWITCH };

typedef struct {
    uint64_t first;
    uint32_t last;
} Call;

typedef struct {
    uint64_t token; /* its first */
    uint32_t order;
    uint32_t kind;
    uint32_t group; /* 1 plus the group's first token, or 0 */
    uint32_t *key;
} Item;

typedef struct {
    const TokenSource *sources;
    uint64_t hash;
    AddressVec cuts; /* tokens */
    IndexVec targets;
    VEC(Call) calls; /* outermost ones */
    VEC(Item) items;
    Arena *arena;
} Outline;

static uint64_t mixed(uint64_t hash, uint64_t number)
{
    return XXH3_64bits_withSeed(&number, sizeof number, hash);
}

static bool steers(const Syntax *node)
{
    return node->kind != SYNTAX_OPERANDS && node->kind != SYNTAX_SEQUENCE &&
           node->kind != SYNTAX_TEST && node->kind != SYNTAX_BLOCK && node->kind != SYNTAX_EMPTY &&
           node->kind != SYNTAX_SIMPLE;
}

static void outline_node(Outline *out, const Syntax *node)
{
    const Syntax *marked = node->kind == SYNTAX_NOT ? node->parts.items[0] : node;
    bool is_written = !out->sources[marked->mark].macro_use;
    if (node->is_call && is_written) {
        vec_push(out->arena, &out->calls, (Call){node->first, node->last});
        return;
    }
    bool counts = is_written && steers(node);
    if (counts) {
        out->hash = mixed(out->hash, node->kind);
        vec_push(out->arena, &out->cuts, node->first);
        vec_push(out->arena, &out->cuts, node->last + 1);
        if (node->kind == SYNTAX_GOTO)
            vec_push(out->arena, &out->targets, (uint32_t)node->value);
    }
    /* The value of a jump has a node only if it has a call, which may be a macro elsewhere. */
    bool has_fixed_parts = node->kind != SYNTAX_RETURN && node->kind != SYNTAX_COMPUTED_GOTO;
    VEC_EACH (part, &node->parts) {
        if (*part)
            outline_node(out, *part);
        if (counts)
            out->hash = mixed(out->hash, *part || !has_fixed_parts ? END_OF_PART : NO_PART);
        if (counts && *part && has_fixed_parts)
            vec_push(out->arena, &out->cuts, (*part)->first);
    }
}

static uint32_t stretch_of(const Outline *out, uint64_t token)
{
    return vec_count_below(&out->cuts, token + 1);
}

static uint32_t group_of(const Outline *out, uint32_t mark)
{
    uint32_t before = vec_count_below(&out->calls, mark);
    if (before - 1 < out->calls.count && out->calls.items[before - 1].last >= mark)
        return (uint32_t)out->calls.items[before - 1].first + 1;
    return out->sources[mark].macro_use;
}

static int compare_items(const void *a, const void *b)
{
    const Item *x = a, *y = b;
    return x->token != y->token ? compare_numbers(x->token, y->token)
                                : compare_numbers(x->order, y->order);
}

/* Returns how often `what` has come before. */
static uint32_t count_another(Outline *out, IndexMap *seen, uint64_t what)
{
    uint32_t before = map_get(seen, what) + 1;
    map_put(out->arena, seen, what, before);
    return before;
}

static void set_keys(Outline *out)
{
    IndexMap shapes = {0}, names = {0}, seen = {0};
    vec_sort(&out->items, compare_items);
    VEC_EACH (item, &out->items)
        if (item->group)
            map_put(out->arena, &shapes, item->group,
                    mixed(map_get(&shapes, item->group), item->kind) & INT32_MAX);
    VEC_EACH (item, &out->items) {
        uint64_t place = stretch_of(out, item->token);
        if (item->group && map_get(&names, item->group) == NO_INDEX) {
            uint64_t shape = mixed(place, (uint64_t)map_get(&shapes, item->group) << 32);
            map_put(out->arena, &names, item->group,
                    mixed(shape, count_another(out, &seen, shape)) & INT32_MAX);
        }
        if (item->group)
            place = (uint64_t)map_get(&names, item->group) << 32;
        place = mixed(place, item->kind);
        *item->key = (uint32_t)mixed(place, count_another(out, &seen, place));
    }
}

static void add_item(Outline *out, uint32_t first, uint32_t group, uint32_t kind, uint32_t *key)
{
    Item item = {first, out->items.count, .kind = kind, .group = group, .key = key};
    vec_push(out->arena, &out->items, item);
}

/* An operand is as much in a macro as the operator before it. */
static void add_regions(Outline *out, SourceFunction *function, const Control *control)
{
    function->regions.items = arena_array(out->arena, SourceRegion, control->regions.count);
    VEC_EACH (found, &control->regions) {
        if (!is_countable(&control->blocks.items[found->block]))
            continue;
        uint32_t mark = found->first - (found->kind == REGION_OPERAND);
        uint32_t use = out->sources[mark].macro_use;
        bool starts_use = found->kind != REGION_OPERAND && use == found->first + 1;
        SourceRegion *region = &function->regions.items[function->regions.count++];
        *region = (SourceRegion){span_of(out->sources, found->first, found->last), found->kind,
                                 use && !starts_use, .block = found->block};
        add_item(out, found->first, starts_use ? 0 : group_of(out, mark), found->kind,
                 &region->key);
    }
}

static void add_branches(Outline *out, SourceFunction *function, const Control *control)
{
    function->branches.items = arena_array(out->arena, SourceBranch, control->branches.count);
    VEC_EACH (found, &control->branches) {
        const Syntax *test = found->test;
        SourceBranch *branch = &function->branches.items[function->branches.count++];
        *branch =
            (SourceBranch){span_of(out->sources, test->first, test->last), is_switch_branch(found),
                           .is_in_macro = out->sources[test->mark].macro_use != 0};
        VEC_EACH (arm, &found->arms) {
            SourceSpan span = arm->label
                                  ? span_of(out->sources, arm->label->mark, label_colon(arm->label))
                                  : branch->span;
            vec_push(out->arena, &branch->arms, (SourceArm){span, arm->edge, 0});
        }
        add_item(out, test->first, group_of(out, test->mark),
                 branch->is_switch ? KIND_OF_SWITCH + found->arms.count : KIND_OF_CONDITION,
                 &branch->key);
    }
}

void describe_structure(SourceFunction *function, const Syntax *body, const Control *control,
                        const TokenSource *sources, Arena *arena)
{
    Outline out = {sources, .arena = arena};
    outline_node(&out, body);
    vec_sort_by_address(&out.cuts);
    vec_sort_by_address(&out.calls);
    VEC_EACH (target, &out.targets)
        out.hash = mixed(out.hash, stretch_of(&out, *target));
    function->hash = out.hash;
    add_regions(&out, function, control);
    add_branches(&out, function, control);
    set_keys(&out);
}
