#include "live/sample_tally.h"

#include <string.h>

#include "profile/merge.h"

enum { ADDRESS_BITS = 44 };

uint32_t tally_module(SampleTally *tally, const ProfileModule *module)
{
    Profile *profile = &tally->profile;
    const ProfileModule *same = profile_find_module(profile, module->identity);
    if (same)
        return (uint32_t)(same - profile->modules.items);
    ProfileModule copy = *module;
    copy.mode = PROFILE_SAMPLE;
    copy.path = arena_printf(&profile->arena, "%s", module->path);
    if (copy.build_id.size)
        copy.build_id.data = arena_copy(&profile->arena, copy.build_id.data, copy.build_id.size, 1);
    vec_push(&profile->arena, &profile->modules, copy);
    return profile->modules.count - 1;
}

/* The index under `key`, which becomes `next` if there is none. */
static uint32_t index_for(SampleTally *tally, IndexMap *map, uint64_t key, uint32_t next)
{
    uint32_t index = map_get(map, key);
    if (index == NO_INDEX)
        map_put(&tally->profile.arena, map, key, index = next);
    return index;
}

static uint64_t address_key(uint32_t module, uint64_t address)
{
    return (uint64_t)module << ADDRESS_BITS ^ address;
}

uint32_t tally_spot(SampleTally *tally, uint32_t module, const ProfileFunction *function,
                    uint64_t address)
{
    Arena *arena = &tally->profile.arena;
    uint32_t spot =
        index_for(tally, &tally->spot_indexes, address_key(module, address), tally->spots.count);
    if (spot < tally->spots.count)
        return spot;
    ProfileModule *owner = &tally->profile.modules.items[module];
    uint32_t number = index_for(tally, &tally->function_indexes,
                                address_key(module, function->address), owner->functions.count);
    if (number == owner->functions.count)
        vec_push(arena, &owner->functions,
                 (ProfileFunction){
                     .address = function->address,
                     .name = function->name ? arena_printf(arena, "%s", function->name) : NULL});
    owner->functions.items[number].size = MAX(owner->functions.items[number].size, function->size);
    vec_push(arena, &tally->spots, (Spot){address, 0, module, number});
    return spot;
}

void tally_stack(SampleTally *tally, const uint32_t *spots, uint32_t depth, uint64_t count)
{
    Profile *profile = &tally->profile;
    uint32_t frame = NO_INDEX;
    for (uint32_t i = depth; i-- > 0;) {
        uint32_t caller = frame;
        frame = index_for(tally, &tally->frame_indexes, (uint64_t)caller << 32 | spots[i],
                          profile->frames.count);
        if (frame < profile->frames.count)
            continue;
        Spot spot =
            spots[i] == NO_INDEX ? (Spot){.module = NO_INDEX} : tally->spots.items[spots[i]];
        vec_push(&profile->arena, &profile->frames,
                 (ProfileFrame){caller, spot.module, spot.address, 0});
    }
    profile->frames.items[frame].count += count;
    if (spots[0] != NO_INDEX)
        tally->spots.items[spots[0]].count += count;
}

void tally_pair(SampleTally *tally, PairCounts *counts, uint32_t from, uint32_t to, uint64_t count)
{
    uint32_t index =
        index_for(tally, &counts->indexes, (uint64_t)from << 32 | to, counts->pairs.count);
    if (index == counts->pairs.count)
        vec_push(&tally->profile.arena, &counts->pairs, (SpotPair){from, to, 0});
    counts->pairs.items[index].count += count;
}

void tally_scale(SampleTally *tally, uint64_t total)
{
    uint64_t present = 0, passed = 0, given = 0;
    VEC_EACH (frame, &tally->profile.frames)
        present += frame->count;
    if (present == total || !present)
        return;
    VEC_EACH (spot, &tally->spots)
        spot->count = 0;
    /* What rounding takes from one frame goes to the next. */
    VEC_EACH (frame, &tally->profile.frames) {
        passed += frame->count;
        frame->count = (uint64_t)(((__uint128_t)passed * total + present / 2) / present) - given;
        given += frame->count;
        if (frame->module != NO_INDEX)
            tally->spots
                .items[map_get(&tally->spot_indexes, address_key(frame->module, frame->address))]
                .count += frame->count;
    }
}

static ProfileFunction *function_of(const SampleTally *tally, const Spot *spot)
{
    return &tally->profile.modules.items[spot->module].functions.items[spot->function];
}

static void hand_out_pairs(SampleTally *tally, const PairCounts *counts)
{
    VEC_EACH (pair, &counts->pairs) {
        const Spot *from = &tally->spots.items[pair->from];
        ProfileFunction *function = function_of(tally, from);
        ProfileSpanVec *spans =
            counts == &tally->branches ? &function->branches : &function->ranges;
        uint64_t to = pair->to == NO_INDEX ? 0 : tally->spots.items[pair->to].address;
        vec_push(&tally->profile.arena, spans, (ProfileSpan){from->address, to, pair->count});
    }
}

void tally_complete(SampleTally *tally)
{
    VEC_EACH (spot, &tally->spots) {
        ProfileFunction *function = function_of(tally, spot);
        if (spot->count)
            vec_push(&tally->profile.arena, &function->samples,
                     (ProfileSample){spot->address, spot->count});
        function->sample_count += spot->count;
        tally->profile.modules.items[spot->module].sample_count += spot->count;
    }
    hand_out_pairs(tally, &tally->branches);
    hand_out_pairs(tally, &tally->ranges);
    VEC_EACH (module, &tally->profile.modules) {
        vec_sort_by_address(&module->functions);
        VEC_EACH (function, &module->functions) {
            vec_sort_by_address(&function->samples);
            vec_sort(&function->branches, compare_spans);
            vec_sort(&function->ranges, compare_spans);
        }
    }
}
