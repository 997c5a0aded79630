#include "profile/profile_sum.h"

#include <string.h>
#include <xxhash.h>

#include "profile/counts.h"
#include "profile/merge.h"

static uint32_t find_module(ProfileSum *sum, const ProfileModule *like)
{
    Profile *profile = &sum->profile;
    uint64_t key = XXH3_64bits_withSeed(like->identity, MODULE_IDENTITY_BYTES, like->mode);
    for (uint32_t index; (index = map_get(&sum->module_indexes, key)) != NO_INDEX; key++) {
        const ProfileModule *known = &profile->modules.items[index];
        if (known->mode == like->mode &&
            memcmp(known->identity, like->identity, MODULE_IDENTITY_BYTES) == 0)
            return index;
    }
    map_put(&profile->arena, &sum->module_indexes, key, profile->modules.count);
    vec_push(&profile->arena, &profile->modules, (ProfileModule){.mode = like->mode});
    memcpy(vec_last(&profile->modules).identity, like->identity, MODULE_IDENTITY_BYTES);
    return profile->modules.count - 1;
}

static int compare_frames(const ProfileFrame *a, const ProfileFrame *b)
{
    int order = compare_numbers(a->caller, b->caller);
    if (order == 0)
        order = compare_numbers(a->module, b->module);
    return order ? order : compare_numbers(a->address, b->address);
}

static uint32_t find_frame(ProfileSum *sum, ProfileFrame like)
{
    Profile *profile = &sum->profile;
    uint64_t key = XXH3_64bits(&like, offsetof(ProfileFrame, count));
    for (uint32_t index; (index = map_get(&sum->frame_indexes, key)) != NO_INDEX; key++)
        if (compare_frames(&profile->frames.items[index], &like) == 0)
            return index;
    map_put(&profile->arena, &sum->frame_indexes, key, profile->frames.count);
    vec_push(&profile->arena, &profile->frames, like);
    return profile->frames.count - 1;
}

static uint32_t renumbered(const uint32_t *numbers, uint32_t index)
{
    return index == NO_INDEX ? NO_INDEX : numbers[index];
}

void profile_sum_add(ProfileSum *sum, const Profile *other)
{
    Arena scratch = {0};
    uint32_t *modules = arena_indexes(&scratch, other->modules.count);
    for (uint32_t i = 0; i < other->modules.count; i++) {
        modules[i] = find_module(sum, &other->modules.items[i]);
        merge_module(&sum->profile.modules.items[modules[i]], &other->modules.items[i],
                     KEEP_LARGER_GRAPH, &sum->profile.arena);
    }
    uint32_t *frames = arena_indexes(&scratch, other->frames.count);
    for (uint32_t i = 0; i < other->frames.count; i++) {
        const ProfileFrame *frame = &other->frames.items[i];
        frames[i] =
            find_frame(sum, (ProfileFrame){renumbered(frames, frame->caller),
                                           renumbered(modules, frame->module), frame->address, 0});
        ProfileFrame *total = &sum->profile.frames.items[frames[i]];
        total->count = count_sum(total->count, frame->count);
    }
    arena_free(&scratch);
}

typedef struct {
    uint64_t depth;
    ProfileFrame frame;
    uint32_t old_number;
} RankedFrame;

static int compare_ranked(const void *left, const void *right)
{
    return compare_frames(&((const RankedFrame *)left)->frame,
                          &((const RankedFrame *)right)->frame);
}

static RankedFrame *rank_by_depth(const Profile *profile, Arena *arena)
{
    RankedFrame *ranked = arena_reserve(arena, profile->frames.count, sizeof *ranked);
    for (uint32_t i = 0; i < profile->frames.count; i++) {
        ProfileFrame frame = profile->frames.items[i];
        uint64_t depth = frame.caller == NO_INDEX ? 0 : ranked[frame.caller].depth + 1;
        ranked[i] = (RankedFrame){depth, frame, i};
    }
    sort_by_address(ranked, profile->frames.count, sizeof *ranked);
    return ranked;
}

/* Each depth can be sorted once the one before it has its final numbers. */
static void sort_frames(Profile *profile)
{
    Arena scratch = {0};
    uint32_t count = profile->frames.count;
    RankedFrame *ranked = rank_by_depth(profile, &scratch);
    uint32_t *numbers = arena_indexes(&scratch, count);
    for (uint32_t start = 0, end = 0; start < count; start = end) {
        for (; end < count && ranked[end].depth == ranked[start].depth; end++)
            ranked[end].frame.caller = renumbered(numbers, ranked[end].frame.caller);
        qsort(ranked + start, end - start, sizeof *ranked, compare_ranked);
        for (uint32_t i = start; i < end; i++) {
            numbers[ranked[i].old_number] = i;
            profile->frames.items[i] = ranked[i].frame;
        }
    }
    arena_free(&scratch);
}

void profile_sum_finish(ProfileSum *sum)
{
    merge_equal_modules(&sum->profile);
    sort_frames(&sum->profile);
}
