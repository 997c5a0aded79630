/* evidence.h - what samples say of one module, by address. A sampled "function" may be a fragment
 * of another, so the profile's grouping is dropped. */
#pragma once

#include "profile/profile.h"

/* Inferred counts are scaled so that this many instructions stand for one sample. */
enum { INSTRUCTIONS_PER_SAMPLE = 1 << 16 };

/* A call that was on sampled stacks. */
typedef struct {
    uint64_t address;   /* within the call */
    uint64_t callee;    /* an address within it; 0 in another module */
    uint64_t count;     /* samples in the callee or below it */
    uint64_t own_count; /* samples in the callee itself */
} SampledCall;

typedef VEC(ProfileSample) SampleVec;

typedef struct {
    SampleVec samples;      /* sorted */
    VEC(SampledCall) calls; /* sorted */
    SampleVec runs; /* from branch records, sorted: how many pass each address up to the next */
    double runs_per_sample; /* in instructions */
    uint64_t sample_count;
} Evidence;

/* `module` is one of the profile's. */
Evidence collect_evidence(const Profile *profile, const ProfileModule *module, Arena *arena);

uint64_t evidence_samples_in(const Evidence *evidence, AddressRange range);
uint64_t evidence_runs_at(const Evidence *evidence, uint64_t address);

/* Declares `call` as each SampledCall in the range in turn. */
#define EACH_SAMPLED_CALL(call, evidence, range)                                                   \
    for (const SampledCall *call =                                                                 \
             (evidence)->calls.items + vec_count_below(&(evidence)->calls, (range).start);         \
         call != (evidence)->calls.items + (evidence)->calls.count && call->address < (range).end; \
         call++)
