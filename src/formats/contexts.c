#include "formats/contexts.h"

#include <string.h>

#include "base/map.h"

enum { MAX_CHAIN_LENGTH = 16 };

/* A chain needs this many samples, and this part of all, which also limits their number. */
static const double MIN_SAMPLES = 8, MIN_PART = 0.002;

/* Each block gets this many imagined samples, shared as the function's real ones are. */
static const double IMAGINED_SAMPLES = 8;

typedef struct {
    uint64_t address;
    uint32_t function, block;
} Place;

typedef struct {
    Context context;
    uint32_t length;
    uint32_t kept; /* its number among the contexts, or NO_INDEX */
    double samples;
} Chain;

typedef struct {
    const Place *place; /* NULL outside the module's graphs */
    uint32_t chain;
    double samples; /* in it and in all that it called */
} FrameFacts;

typedef struct {
    const Profile *profile;
    const ProfileModule *graphs;
    Arena *arena;
    VEC(Place) places; /* sorted */
    FrameFacts *frames;
    VEC(Chain) chains; /* the bases first */
    IndexMap calls, chain_index;
    double total;
} Finder;

static const ProfileBlock *block_at(const Finder *finder, const Place *place)
{
    return &finder->graphs->functions.items[place->function].blocks.items[place->block];
}

static void list_places(Finder *finder)
{
    for (uint32_t i = 0; i < finder->graphs->functions.count; i++) {
        const ProfileFunction *function = &finder->graphs->functions.items[i];
        for (uint32_t j = 0; j < function->blocks.count; j++)
            if (function->blocks.items[j].instruction_count)
                vec_push(finder->arena, &finder->places,
                         (Place){function->blocks.items[j].address, i, j});
    }
    vec_sort_by_address(&finder->places);
}

static const Place *place_of(const Finder *finder, uint64_t address)
{
    uint32_t begun = vec_count_below(&finder->places, address + 1);
    const Place *place = begun ? &finder->places.items[begun - 1] : NULL;
    return place && address < profile_block_end(block_at(finder, place)) ? place : NULL;
}

static void study_frames(Finder *finder, const uint8_t *identity)
{
    const Profile *profile = finder->profile;
    finder->frames = arena_array(finder->arena, FrameFacts, profile->frames.count);
    for (uint32_t i = profile->frames.count; i-- > 0;) {
        const ProfileFrame *frame = &profile->frames.items[i];
        FrameFacts *facts = &finder->frames[i];
        facts->samples += (double)frame->count;
        finder->total += (double)frame->count;
        if (frame->caller != NO_INDEX)
            finder->frames[frame->caller].samples += facts->samples;
        if (frame->module != NO_INDEX && !memcmp(profile->modules.items[frame->module].identity,
                                                 identity, MODULE_IDENTITY_BYTES))
            facts->place = place_of(finder, frame->address);
    }
}

/* A direct call to some other function means that a tail call has hidden a frame. */
static bool extends_chain(const Finder *finder, const FrameFacts *caller, uint32_t function)
{
    if (!caller->place || finder->chains.items[caller->chain].length == MAX_CHAIN_LENGTH)
        return false;
    for (uint32_t i = caller->chain; i != NO_INDEX; i = finder->chains.items[i].context.caller)
        if (finder->chains.items[i].context.function == function)
            return false;
    const ProfileBlock *block = block_at(finder, caller->place);
    return block->end == PROFILE_END_INDIRECT_CALL ||
           (block->end == PROFILE_END_CALL &&
            block->callee == finder->graphs->functions.items[function].address);
}

static uint32_t longer_chain(Finder *finder, const FrameFacts *caller, uint32_t function)
{
    uint64_t key = (uint64_t)caller->chain << 32 | caller->place->block;
    uint32_t call = map_get(&finder->calls, key);
    if (call == NO_INDEX) {
        call = finder->calls.count;
        map_put(finder->arena, &finder->calls, key, call);
    }
    key = (uint64_t)call << 32 | function;
    uint32_t chain = map_get(&finder->chain_index, key);
    if (chain != NO_INDEX)
        return chain;
    Chain added = {.context = {function, caller->chain, caller->place->block, NULL},
                   .length = finder->chains.items[caller->chain].length + 1};
    map_put(finder->arena, &finder->chain_index, key, finder->chains.count);
    vec_push(finder->arena, &finder->chains, added);
    return finder->chains.count - 1;
}

static void follow_frames(Finder *finder)
{
    for (uint32_t i = 0; i < finder->profile->frames.count; i++) {
        uint32_t caller = finder->profile->frames.items[i].caller;
        FrameFacts *frame = &finder->frames[i];
        if (!frame->place)
            continue;
        uint32_t function = frame->place->function;
        frame->chain =
            caller != NO_INDEX && extends_chain(finder, &finder->frames[caller], function)
                ? longer_chain(finder, &finder->frames[caller], function)
                : function;
        finder->chains.items[frame->chain].samples += frame->samples;
    }
}

static void keep_chains(Finder *finder, Contexts *contexts)
{
    double least = MAX(MIN_SAMPLES, MIN_PART * finder->total);
    VEC_EACH (chain, &finder->chains) {
        Context context = chain->context;
        bool is_base = context.caller == NO_INDEX;
        context.caller = is_base ? NO_INDEX : finder->chains.items[context.caller].kept;
        chain->kept = NO_INDEX;
        if (!is_base && (chain->samples < least || context.caller == NO_INDEX))
            continue;
        if (!is_base) {
            uint32_t count = finder->graphs->functions.items[context.function].blocks.count;
            Context *base = &contexts->items[context.function];
            context.shares = arena_array(finder->arena, double, count);
            base->shares = base->shares ? base->shares : arena_array(finder->arena, double, count);
        }
        chain->kept = contexts->count;
        vec_push(finder->arena, contexts, context);
    }
}

typedef struct {
    double all, *by_block;
} Tally;

/* Leaves each context's samples in its `shares` and in `own`, and returns each function's. */
static Tally *tally_samples(const Finder *finder, Contexts *contexts, double *own)
{
    Tally *tallies = arena_array(finder->arena, Tally, finder->graphs->functions.count);
    for (const FrameFacts *frame = finder->frames;
         frame != finder->frames + finder->profile->frames.count; frame++) {
        if (!frame->place || !contexts->items[frame->place->function].shares)
            continue;
        uint32_t function = frame->place->function, kept = finder->chains.items[frame->chain].kept;
        uint32_t context = kept == NO_INDEX ? function : kept;
        Tally *tally = &tallies[function];
        if (!tally->by_block)
            tally->by_block = arena_array(finder->arena, double,
                                          finder->graphs->functions.items[function].blocks.count);
        tally->all += frame->samples;
        tally->by_block[frame->place->block] += frame->samples;
        own[context] += frame->samples;
        contexts->items[context].shares[frame->place->block] += frame->samples;
    }
    return tallies;
}

static void share_blocks(const Finder *finder, Contexts *contexts)
{
    double *own = arena_array(finder->arena, double, contexts->count);
    const Tally *tallies = tally_samples(finder, contexts, own);
    for (uint32_t i = 0; i < contexts->count; i++) {
        double *shares = contexts->items[i].shares;
        uint32_t function = contexts->items[i].function;
        const Tally *tally = &tallies[function];
        for (uint32_t j = 0; shares && j < finder->graphs->functions.items[function].blocks.count;
             j++)
            shares[j] = (shares[j] + IMAGINED_SAMPLES * own[i] / tally->all) /
                        (tally->by_block[j] + IMAGINED_SAMPLES);
    }
}

Contexts find_contexts(const Profile *profile, const ProfileModule *graphs,
                       const uint8_t identity[MODULE_IDENTITY_BYTES], Arena *arena)
{
    Finder finder = {.profile = profile, .graphs = graphs, .arena = arena};
    finder.chains.count = finder.chains.capacity = graphs->functions.count;
    finder.chains.items = arena_array(arena, Chain, finder.chains.count);
    for (uint32_t i = 0; i < finder.chains.count; i++)
        finder.chains.items[i].context = (Context){i, NO_INDEX, 0, NULL};
    if (profile->frames.count)
        list_places(&finder);
    study_frames(&finder, identity);
    follow_frames(&finder);
    Contexts contexts = {arena_array(arena, Context, finder.chains.count), 0, finder.chains.count};
    keep_chains(&finder, &contexts);
    share_blocks(&finder, &contexts);
    return contexts;
}
