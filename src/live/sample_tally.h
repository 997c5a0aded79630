/* sample_tally.h - adds samples up to a profile. A spot is an address in an original module. */
#pragma once

#include "base/map.h"
#include "profile/profile.h"

typedef struct {
    uint64_t address, count;
    uint32_t module, function;
} Spot;

typedef struct {
    uint32_t from, to; /* spots; a branch may lead to NO_INDEX */
    uint64_t count;
} SpotPair;

typedef struct {
    VEC(SpotPair) pairs;
    IndexMap indexes;
} PairCounts;

/* A zeroed one is empty. */
typedef struct {
    Profile profile; /* nothing in it is sorted until the end */
    VEC(Spot) spots;
    PairCounts branches, ranges;
    IndexMap spot_indexes, function_indexes, frame_indexes;
} SampleTally;

/* Each finds or adds one, and returns its number. Text and bytes are copied. */
uint32_t tally_module(SampleTally *tally, const ProfileModule *module);
uint32_t tally_spot(SampleTally *tally, uint32_t module, const ProfileFunction *function,
                    uint64_t address);

/* The innermost spot comes first. NO_INDEX stands for code in no module. */
void tally_stack(SampleTally *tally, const uint32_t *spots, uint32_t depth, uint64_t count);
void tally_pair(SampleTally *tally, PairCounts *counts, uint32_t from, uint32_t to, uint64_t count);

/* Makes the samples add up to `total`, in their present proportions. Branches stay as they are. */
void tally_scale(SampleTally *tally, uint64_t total);

/* Completes `profile`. Nothing can be added afterwards. */
void tally_complete(SampleTally *tally);
