#include "rewrite/inferred.h"

#include "passes/passes.h"
#include "rewrite/describer.h"

typedef struct {
    const ProfileModule *counts;
    Evidence evidence;
    Describer describer;
    bool *is_seen;
} Inference;

static void fill_from_samples(void *context, uint32_t index, Function *function,
                              ProfileFunction *description)
{
    (void)index;
    const Inference *inference = context;
    apply_samples(function, &inference->evidence);
    describe_samples(function, &inference->evidence, description);
}

static void fill_from_bursts(void *context, uint32_t index, Function *function,
                             ProfileFunction *description)
{
    (void)index;
    const Inference *inference = context;
    const ProfileFunction *bursts = function_with_entry(inference->counts, description->address);
    apply_bursts(function, bursts);
    describe_counts(function, description);
    VEC_EACH (target, &bursts->targets)
        if (target->block < description->blocks.count &&
            description->blocks.items[target->block].address ==
                bursts->blocks.items[target->block].address)
            vec_push(function->arena, &description->targets, *target);
}

static void see(Inference *inference, uint64_t address)
{
    uint32_t index = describer_function_at(&inference->describer, address);
    if (index != NO_INDEX)
        inference->is_seen[index] = true;
}

static IndexVec seen_functions(Inference *inference, Arena *scratch)
{
    const ProfileModule *module = &inference->describer.module;
    inference->is_seen = arena_array(scratch, bool, module->functions.count);
    VEC_EACH (function, &inference->counts->functions) {
        if (function->instructions_run && function_with_entry(module, function->address))
            see(inference, function->address);
        VEC_EACH (run, &function->ranges)
            see(inference, run->from);
    }
    VEC_EACH (sample, &inference->evidence.samples)
        see(inference, sample->address);
    VEC_EACH (call, &inference->evidence.calls)
        see(inference, call->address);
    IndexVec seen = {0};
    for (uint32_t index = 0; index < module->functions.count; index++)
        if (inference->is_seen[index])
            vec_push(scratch, &seen, index);
    return seen;
}

bool infer_module(const Profile *whole, const ProfileModule *counts, const Module *binary,
                  ProfileModule *inferred, Arena *arena, Error *err)
{
    Arena scratch = {0};
    Inference inference = {.counts = counts};
    bool is_sampled = counts->mode == PROFILE_SAMPLE;
    if (!describer_open(&inference.describer, binary, arena, err))
        return false;
    if (is_sampled)
        inference.evidence = collect_evidence(whole, counts, &scratch);
    IndexVec seen = seen_functions(&inference, &scratch);
    describer_draw(&inference.describer, &seen, is_sampled ? fill_from_samples : fill_from_bursts,
                   &inference);
    *inferred = inference.describer.module;
    inferred->path = counts->path;
    inferred->mode = PROFILE_BURST;
    inferred->runs = counts->runs;
    describer_close(&inference.describer);
    arena_free(&scratch);
    return true;
}

static void fill_by_guessing(void *context, uint32_t index, Function *function,
                             ProfileFunction *description)
{
    enum { MOST_RUNS = 1 << 20 };
    (void)context, (void)index;
    estimate_counts(function);
    uint64_t most = 0;
    VEC_EACH (block, &function->blocks)
        most = MAX(most, block->count);
    double entries = (double)function_block(function, BLOCK_ENTRY)->count;
    scale_to_calls(function, 1 + (uint64_t)(MOST_RUNS * entries / (double)MAX(most, 1)));
    describe_counts(function, description);
}

bool guess_profile(const Module *binary, Profile *guessed, Error *err)
{
    Describer describer;
    *guessed = (Profile){0};
    if (!describer_open(&describer, binary, &guessed->arena, err))
        return false;
    IndexVec all = {0};
    for (uint32_t i = 0; i < describer.module.functions.count; i++)
        vec_push(&guessed->arena, &all, i);
    describer_draw(&describer, &all, fill_by_guessing, NULL);
    describer.module.mode = PROFILE_BURST;
    vec_push(&guessed->arena, &guessed->modules, describer.module);
    describer_close(&describer);
    return true;
}
