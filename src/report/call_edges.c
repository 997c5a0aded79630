#include "report/call_edges.h"

#include "base/map.h"
#include "profile/counts.h"

static int compare_edges(const CallEdge *a, const CallEdge *b)
{
    const uint64_t keys[][2] = {
        {a->caller_module, b->caller_module}, {a->caller->address, b->caller->address},
        {a->callee_module, b->callee_module}, {a->callee.start, b->callee.start},
        {a->callee.kind, b->callee.kind},     {a->kind, b->kind},
    };
    for (size_t i = 0; i < COUNT(keys); i++)
        if (keys[i][0] != keys[i][1])
            return compare_numbers(keys[i][0], keys[i][1]);
    return 0;
}

static int compare_edges_then_sites(const void *left, const void *right)
{
    const CallEdge *a = left, *b = right;
    int order = compare_edges(a, b);
    return order ? order : compare_numbers(a->site, b->site);
}

/* `parts` are each of one site, which may come more than once. */
static void add_together(CallEdges *edges, CallEdges *parts, Arena *arena)
{
    vec_sort(parts, compare_edges_then_sites);
    uint64_t at_site = 0, busiest = 0;
    VEC_EACH (part, parts) {
        bool is_new_edge = part == parts->items || compare_edges(part - 1, part) != 0;
        if (is_new_edge) {
            vec_push(arena, edges, *part);
            vec_last(edges).count = busiest = 0;
        }
        CallEdge *edge = &vec_last(edges);
        if (is_new_edge || part[-1].site != part->site) {
            edge->site_count++;
            at_site = 0;
        }
        edge->count = count_sum(edge->count, part->count);
        at_site = count_sum(at_site, part->count);
        if (at_site > busiest) {
            busiest = at_site;
            edge->site = part->site;
        }
    }
}

void add_counted_calls(CallEdges *edges, Namer *namer, uint32_t module,
                       const ProfileFunction *caller, Arena *arena, Arena *scratch)
{
    ProfiledCalls calls = find_call_sites(caller, scratch);
    CallEdges parts = {0};
    VEC_EACH (call, &calls) {
        AddressName callee = name_callee(namer, call);
        vec_push(scratch, &parts,
                 (CallEdge){.count = call->count,
                            .site = call->site,
                            .caller_module = module,
                            .callee_module = callee.kind == NAME_FUNCTION ? module : NO_INDEX,
                            .caller = caller,
                            .callee = callee,
                            .kind = call->kind});
    }
    add_together(edges, &parts, arena);
}

/* A frame and all that it calls have `size` consecutive places, from its own. */
typedef struct {
    uint32_t place, size, next_free;
} Subtree;

static Subtree *place_frames(const Profile *profile, Arena *arena)
{
    const ProfileFrame *frames = profile->frames.items;
    Subtree *trees = arena_array(arena, Subtree, profile->frames.count);
    for (uint32_t i = profile->frames.count; i-- > 0;) {
        trees[i].size++;
        if (frames[i].caller != NO_INDEX)
            trees[frames[i].caller].size += trees[i].size;
    }
    for (uint32_t i = 0, next_root = 0; i < profile->frames.count; i++) {
        uint32_t *next =
            frames[i].caller == NO_INDEX ? &next_root : &trees[frames[i].caller].next_free;
        trees[i].place = *next;
        trees[i].next_free = *next + 1;
        *next += trees[i].size;
    }
    return trees;
}

static const ProfileFunction *function_of(const Profile *profile, const Stacks *stacks,
                                          uint32_t frame)
{
    uint32_t index = stacks->frames[frame].function, module = profile->frames.items[frame].module;
    return index == NO_INDEX ? NULL : &profile->modules.items[module].functions.items[index];
}

static CallEdge edge_into(const Profile *profile, const Stacks *stacks, uint32_t index)
{
    const ProfileFrame *frame = &profile->frames.items[index];
    const ProfileFunction *callee = function_of(profile, stacks, index);
    return (CallEdge){
        .count = stacks->frames[index].samples,
        .site = profile->frames.items[frame->caller].address,
        .caller_module = profile->frames.items[frame->caller].module,
        .callee_module = frame->module,
        .caller = function_of(profile, stacks, frame->caller),
        .callee =
            callee ? (AddressName){callee->name, callee->address, NAME_FUNCTION} : (AddressName){0},
    };
}

/* Numbers the pairs of a module and a function as it meets them. */
static uint64_t number_function(IndexMap *numbers, const Profile *profile, const Stacks *stacks,
                                uint32_t frame, Arena *arena)
{
    uint64_t key =
        (uint64_t)profile->frames.items[frame].module << 32 | stacks->frames[frame].function;
    if (map_get(numbers, key) == NO_INDEX)
        map_put(arena, numbers, key, numbers->count);
    return map_get(numbers, key);
}

CallEdges find_sampled_calls(const Profile *profile, const Stacks *stacks, Arena *arena)
{
    Arena scratch = {0};
    const Subtree *trees = place_frames(profile, &scratch);
    uint32_t *order = arena_indexes(&scratch, profile->frames.count);
    for (uint32_t i = 0; i < profile->frames.count; i++)
        order[trees[i].place] = i;

    IndexMap numbers = {0}, counted_up_to = {0};
    CallEdges parts = {0}, edges = {0};
    for (uint32_t place = 0; place < profile->frames.count; place++) {
        uint32_t frame = order[place], caller = profile->frames.items[frame].caller;
        if (caller == NO_INDEX || stacks->frames[caller].function == NO_INDEX)
            continue;
        uint64_t key = number_function(&numbers, profile, stacks, caller, &scratch) << 32;
        key |= number_function(&numbers, profile, stacks, frame, &scratch);
        uint32_t end = map_get(&counted_up_to, key);
        vec_push(&scratch, &parts, edge_into(profile, stacks, frame));
        if (end != NO_INDEX && place < end)
            vec_last(&parts).count = 0;
        else
            map_put(&scratch, &counted_up_to, key, place + trees[frame].size);
    }
    add_together(&edges, &parts, arena);
    arena_free(&scratch);
    return edges;
}
