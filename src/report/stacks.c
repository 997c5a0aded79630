#include "report/stacks.h"

#include "study/address_names.h"

typedef struct {
    const Profile *profile;
    Stacks stacks;
    uint32_t *first_callees, *next_siblings;
    bool **is_on_stack; /* by module, then function */
} Walk;

static uint32_t function_around(const Profile *profile, const ProfileFrame *frame)
{
    if (frame->module == NO_INDEX)
        return NO_INDEX;
    const ProfileModule *module = &profile->modules.items[frame->module];
    const ProfileFunction *function = function_holding(module, frame->address);
    return function ? (uint32_t)(function - module->functions.items) : NO_INDEX;
}

static void link_frames(Walk *walk)
{
    for (uint32_t i = walk->profile->frames.count; i-- > 0;) {
        const ProfileFrame *frame = &walk->profile->frames.items[i];
        StackFrame *studied = &walk->stacks.frames[i];
        studied->function = function_around(walk->profile, frame);
        studied->samples += frame->count;
        if (frame->caller == NO_INDEX) {
            walk->stacks.total += studied->samples;
            continue;
        }
        walk->stacks.frames[frame->caller].samples += studied->samples;
        walk->next_siblings[i] = walk->first_callees[frame->caller];
        walk->first_callees[frame->caller] = i;
    }
}

static void enter(Walk *walk, uint32_t index)
{
    StackFrame *frame = &walk->stacks.frames[index];
    uint32_t module = walk->profile->frames.items[index].module;
    if (frame->function == NO_INDEX)
        return;
    frame->is_recursive = walk->is_on_stack[module][frame->function];
    walk->is_on_stack[module][frame->function] = true;
    if (!frame->is_recursive)
        walk->stacks.inclusive[module][frame->function] += frame->samples;
}

static void walk_from(Walk *walk, uint32_t index)
{
    enter(walk, index);
    while (index != NO_INDEX) {
        const ProfileFrame *frame = &walk->profile->frames.items[index];
        const StackFrame *studied = &walk->stacks.frames[index];
        uint32_t callee = walk->first_callees[index];
        if (callee != NO_INDEX) {
            walk->first_callees[index] = walk->next_siblings[callee];
            enter(walk, callee);
        } else if (studied->function != NO_INDEX) {
            walk->is_on_stack[frame->module][studied->function] = studied->is_recursive;
        }
        index = callee != NO_INDEX ? callee : frame->caller;
    }
}

/* A sample whose stack was not kept still lies within its own function. */
static void add_own_samples(const Profile *profile, Stacks *stacks)
{
    uint64_t total = 0;
    for (uint32_t i = 0; i < profile->modules.count; i++) {
        const ProfileModule *module = &profile->modules.items[i];
        total += module->sample_count;
        for (uint32_t j = 0; j < module->functions.count; j++)
            stacks->inclusive[i][j] =
                MAX(stacks->inclusive[i][j], module->functions.items[j].sample_count);
    }
    stacks->total = MAX(stacks->total, total);
}

Stacks stacks_study(const Profile *profile, Arena *arena)
{
    uint32_t frame_count = profile->frames.count, module_count = profile->modules.count;
    Walk walk = {profile,
                 {arena_array(arena, StackFrame, frame_count),
                  arena_array(arena, uint64_t *, module_count), 0},
                 arena_indexes(arena, frame_count),
                 arena_indexes(arena, frame_count),
                 arena_array(arena, bool *, module_count)};
    for (uint32_t i = 0; i < module_count; i++) {
        uint32_t count = profile->modules.items[i].functions.count;
        walk.stacks.inclusive[i] = arena_array(arena, uint64_t, count);
        walk.is_on_stack[i] = arena_array(arena, bool, count);
    }
    link_frames(&walk);
    for (uint32_t i = 0; i < frame_count; i++)
        if (profile->frames.items[i].caller == NO_INDEX)
            walk_from(&walk, i);
    add_own_samples(profile, &walk.stacks);
    return walk.stacks;
}
