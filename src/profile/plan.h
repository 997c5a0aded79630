/* plan.h - where a module's counters go, and the record that tells a reader what they mean. An
 * instrumented file carries this record and copies it into the profile. */
#pragma once

#include "profile/format.h"
#include "profile/profile.h"

/* Chooses the cheapest blocks and edges whose counts determine all the others, given what counting
 * each would cost. Sets every `counter`, every `target_slot` and `counter_count`. */
void plan_place_counters(ProfileFunction *function, const float *block_costs,
                         const float *edge_costs, Arena *scratch);

/* The same for PROFILE_BURST and PROFILE_COVER, whose flow does not add up. Counts are derived
 * backwards, and only by adding: see direct_model.h. */
void plan_place_directly(ProfileFunction *function, ProfileMode mode, Arena *scratch);

/* Appends the function without its counts. Encodings do not depend on one another. */
void plan_encode_function(Buffer *out, const ProfileFunction *function);

typedef struct {
    ProfileMode mode;
    const char *path;
    const uint8_t *identity;
    Bytes build_id;
    const Bytes *functions; /* encoded, sorted by address; their counters follow one another */
    uint32_t function_count;
    uint64_t counter_count;     /* over all functions */
    uint64_t target_slot_count; /* likewise */
} PlanInput;

typedef struct {
    uint64_t block_bytes;  /* one thread's counters and target table; a multiple of the page size */
    uint64_t target_table; /* the number that a counter at the table's start would have */
    uint64_t target_mask;  /* makes a hash the number of the word where a search starts */
} CounterLayout;

/* Returns the record. */
Bytes plan_encode(const PlanInput *input, Arena *arena, CounterLayout *layout);

void plan_write_chunk(Buffer *out, Bytes functions);

/* The same record, for the same file under another name, or for source with another divisor. */
Bytes plan_restated(Bytes record, const char *path, uint64_t divisor, Arena *arena);
