#include "passes/evidence.h"

static const double BYTES_PER_INSTRUCTION = 4;

static uint64_t function_start(const ProfileModule *module, uint64_t address)
{
    uint32_t begun = vec_count_below(&module->functions, address + 1);
    return begun ? module->functions.items[begun - 1].address : address;
}

static int compare_calls(const void *left, const void *right)
{
    const SampledCall *a = left, *b = right;
    return a->address != b->address ? compare_numbers(a->address, b->address)
                                    : compare_numbers(a->callee, b->callee);
}

static void merge_equal_calls(Evidence *evidence)
{
    vec_sort(&evidence->calls, compare_calls);
    uint32_t kept = 0;
    VEC_EACH (call, &evidence->calls) {
        SampledCall *last = kept ? &evidence->calls.items[kept - 1] : NULL;
        if (last && compare_calls(last, call) == 0) {
            last->count += call->count;
            last->own_count += call->own_count;
        } else {
            evidence->calls.items[kept++] = *call;
        }
    }
    evidence->calls.count = kept;
}

static void collect_calls(Evidence *evidence, const Profile *profile, const ProfileModule *module,
                          Arena *arena)
{
    uint32_t number = (uint32_t)(module - profile->modules.items);
    uint64_t *totals = arena_array(arena, uint64_t, profile->frames.count);
    for (uint32_t i = profile->frames.count; i-- > 0;) {
        const ProfileFrame *frame = &profile->frames.items[i];
        totals[i] += frame->count;
        if (frame->caller == NO_INDEX)
            continue;
        totals[frame->caller] += totals[i];
        const ProfileFrame *caller = &profile->frames.items[frame->caller];
        uint64_t callee = frame->module == number ? function_start(module, frame->address) : 0;
        if (caller->module == number)
            vec_push(arena, &evidence->calls,
                     (SampledCall){caller->address, callee, totals[i], frame->count});
    }
    merge_equal_calls(evidence);
}

/* Each run adds its count where it starts and takes it away where it ends. */
static void collect_runs(Evidence *evidence, const ProfileModule *module, Arena *arena)
{
    double instructions = 0;
    VEC_EACH (function, &module->functions)
        VEC_EACH (run, &function->ranges) {
            if (run->to < run->from)
                continue;
            vec_push(arena, &evidence->runs, (ProfileSample){run->from, run->count});
            vec_push(arena, &evidence->runs, (ProfileSample){run->to + 1, -run->count});
            instructions +=
                (double)run->count * ((double)(run->to - run->from) / BYTES_PER_INSTRUCTION + 1);
        }
    vec_sort_by_address(&evidence->runs);
    for (uint32_t i = 1; i < evidence->runs.count; i++)
        evidence->runs.items[i].count += evidence->runs.items[i - 1].count;
    evidence->runs_per_sample = instructions / (double)MAX(module->sample_count, 1);
}

Evidence collect_evidence(const Profile *profile, const ProfileModule *module, Arena *arena)
{
    Evidence evidence = {.sample_count = module->sample_count};
    VEC_EACH (function, &module->functions)
        VEC_EACH (sample, &function->samples)
            vec_push(arena, &evidence.samples, *sample);
    vec_sort_by_address(&evidence.samples);
    if (profile->frames.count)
        collect_calls(&evidence, profile, module, arena);
    collect_runs(&evidence, module, arena);
    return evidence;
}

uint64_t evidence_samples_in(const Evidence *evidence, AddressRange range)
{
    const SampleVec *samples = &evidence->samples;
    uint64_t count = 0;
    for (uint32_t i = vec_count_below(samples, range.start);
         i < samples->count && samples->items[i].address < range.end; i++)
        count += samples->items[i].count;
    return count;
}

uint64_t evidence_runs_at(const Evidence *evidence, uint64_t address)
{
    uint32_t begun = vec_count_below(&evidence->runs, address + 1);
    return begun ? evidence->runs.items[begun - 1].count : 0;
}
