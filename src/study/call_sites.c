#include "study/call_sites.h"

typedef struct {
    const ProfileFunction *function;
    ProfiledCalls calls;
    uint32_t next_edge, next_target;
    Arena *arena;
} Finder;

const char *call_kind_name(CallKind kind)
{
    static const char *const names[] = {[CALL_DIRECT] = "direct",
                                        [CALL_INDIRECT] = "indirect",
                                        [CALL_TAIL] = "tail",
                                        [CALL_INDIRECT_TAIL] = "indirect-tail"};
    return names[kind];
}

uint64_t last_instruction(const ProfileBlock *block)
{
    uint32_t count = block->instruction_count;
    return count ? profile_block_end(block) - block->lengths[count - 1] : block->address;
}

static void add_call(Finder *finder, uint32_t id, CallKind kind, uint64_t target, uint64_t count)
{
    if (count > 0)
        vec_push(finder->arena, &finder->calls, (ProfiledCall){0, target, count, id, kind});
}

static int compare_most_frequent_first(const void *left, const void *right)
{
    const ProfiledCall *a = left, *b = right;
    int order = compare_numbers(b->count, a->count);
    return order ? order : compare_numbers(a->target, b->target);
}

/* What no recorded target accounts for goes with the targets outside the module. */
static void add_targets(Finder *finder, uint32_t id, CallKind kind)
{
    const ProfileFunction *function = finder->function;
    uint64_t rest = function->blocks.items[id].count, outside = 0;
    for (; finder->next_target < function->targets.count; finder->next_target++) {
        const ProfileTarget *target = &function->targets.items[finder->next_target];
        if (target->block > id)
            break;
        if (target->block == id && target->target) {
            add_call(finder, id, kind, target->target, target->count);
            rest -= MIN(rest, target->count);
        } else if (target->block == id) {
            outside += target->count;
        }
    }
    add_call(finder, id, kind, 0, MAX(rest, outside));
}

/* A branch out of the function goes through a block without instructions. */
static void add_ways_out(Finder *finder, uint32_t id)
{
    const ProfileFunction *function = finder->function;
    for (; finder->next_edge < function->edges.count; finder->next_edge++) {
        const ProfileEdge *edge = &function->edges.items[finder->next_edge];
        const ProfileBlock *to = &function->blocks.items[edge->to];
        if (edge->from > id)
            break;
        if (to->instruction_count == 0 && to->end == PROFILE_END_TAIL_CALL)
            add_call(finder, id, CALL_TAIL, to->callee, edge->count);
    }
}

static void add_block(Finder *finder, uint32_t id)
{
    const ProfileBlock *block = &finder->function->blocks.items[id];
    uint32_t first = finder->calls.count;
    if (block->end == PROFILE_END_CALL)
        add_call(finder, id, CALL_DIRECT, block->callee, block->count);
    else if (block->end == PROFILE_END_TAIL_CALL && block->instruction_count > 0)
        add_call(finder, id, CALL_TAIL, block->callee, block->count);
    else if (block->end == PROFILE_END_INDIRECT_CALL)
        add_targets(finder, id, CALL_INDIRECT);
    else if (block->end == PROFILE_END_INDIRECT_TAIL)
        add_targets(finder, id, CALL_INDIRECT_TAIL);
    add_ways_out(finder, id);

    uint32_t count = finder->calls.count - first;
    uint64_t site = count ? last_instruction(block) : 0;
    for (uint32_t i = first; i < finder->calls.count; i++)
        finder->calls.items[i].site = site;
    if (count > 1)
        qsort(finder->calls.items + first, count, sizeof(ProfiledCall),
              compare_most_frequent_first);
}

ProfiledCalls find_call_sites(const ProfileFunction *function, Arena *arena)
{
    Finder finder = {.function = function, .arena = arena};
    for (uint32_t id = 0; id < function->blocks.count; id++)
        add_block(&finder, id);
    return finder.calls;
}
