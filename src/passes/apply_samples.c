/* apply_samples.c - most blocks that run get no sample. So a few imagined samples, spread as the
 * graph's shape suggests, join the real ones. They decide where there are no others. */
#include <math.h>

#include "passes/passes.h"

/* The time that each takes besides its instructions, as a number of instructions. */
static const double BLOCK_COST = 5, CALL_COST = 15, EDGE_COST = 0.25;

static const double IMAGINED_PER_FUNCTION = 1, IMAGINED_PER_BLOCK = 0.03;
static const double EVENTS_IF_UNSEEN = 0.25; /* of a callee that moves along with its caller */

static AddressRange block_original_range(const Block *block)
{
    if (!block->instruction_count || !block_last(block)->origin)
        return (AddressRange){0};
    return (AddressRange){block->address,
                          block_last(block)->origin + block_last(block)->shape->length};
}

/* A call on a stack did run. How often is much less clear than for how long. */
static double call_events(const Evidence *evidence, AddressRange range)
{
    uint64_t count = 0, own = 0;
    EACH_SAMPLED_CALL (call, evidence, range) {
        count += call->count;
        own += call->own_count;
    }
    return count ? 1 + sqrt((double)own) : 0;
}

/* Exposure is in instructions. */
static Observation observe_time(const Evidence *evidence, const Block *block)
{
    AddressRange range = block_original_range(block);
    bool calls = block_ends_with_call(block);
    if (!range.end)
        return (Observation){0};
    return (Observation){(double)evidence_samples_in(evidence, range) +
                             call_events(evidence, range),
                         block->instruction_count + BLOCK_COST + (calls ? CALL_COST : 0)};
}

static Observation observe_runs(const Evidence *evidence, const Block *block)
{
    if (!block_original_range(block).end)
        return (Observation){0};
    return (Observation){(double)evidence_runs_at(evidence, block->address),
                         evidence->runs_per_sample};
}

void apply_samples(Function *function, const Evidence *evidence)
{
    Observation *blocks = arena_array(function->arena, Observation, function->blocks.count);
    Observation *edges = arena_array(function->arena, Observation, function->edges.count);
    double events = 0, expected = 0;
    estimate_counts(function);
    for (BlockId id = 0; id < function->blocks.count; id++) {
        const Block *block = function_block(function, id);
        blocks[id] = (evidence->runs.count ? observe_runs : observe_time)(evidence, block);
        events += blocks[id].events;
        expected += blocks[id].exposure * (double)block->count;
    }

    /* The imagined samples come from a longer run, so they do not raise the total. */
    double imagined = IMAGINED_PER_FUNCTION + IMAGINED_PER_BLOCK * function->blocks.count;
    double extension = imagined / MAX(events, EVENTS_IF_UNSEEN), rate = imagined / MAX(expected, 1);
    for (BlockId id = 0; id < function->blocks.count; id++) {
        blocks[id].events +=
            rate * blocks[id].exposure * (double)function_block(function, id)->count;
        blocks[id].exposure *= (1 + extension) / INSTRUCTIONS_PER_SAMPLE;
    }
    for (uint32_t i = 0; i < function->edges.count; i++)
        edges[i] = (Observation){rate * EDGE_COST * (double)function->edges.items[i].count,
                                 EDGE_COST * (1 + extension) / INSTRUCTIONS_PER_SAMPLE};
    infer_counts(function, blocks, edges);
}

/* Stacks name the targets of indirect calls, which share the block's count by their samples. */
static void describe_targets(const Function *function, const Evidence *evidence, BlockId id,
                             ProfileFunction *description)
{
    const Block *block = function_block(function, id);
    AddressRange range = block_original_range(block);
    double total = 0;
    EACH_SAMPLED_CALL (call, evidence, range)
        total += (double)call->count;
    EACH_SAMPLED_CALL (call, evidence, range)
        if (call->count)
            vec_push(
                function->arena, &description->targets,
                (ProfileTarget){id, call->callee,
                                (uint64_t)((double)block->count * (double)call->count / total)});
}

void describe_samples(const Function *function, const Evidence *evidence,
                      ProfileFunction *description)
{
    describe_counts(function, description);
    for (BlockId id = 0; id < function->blocks.count; id++) {
        const Block *block = function_block(function, id);
        AddressRange range = block_original_range(block);
        description->sample_count += evidence_samples_in(evidence, range);
        if (block->end == END_INDIRECT_CALL)
            describe_targets(function, evidence, id, description);
    }
}
