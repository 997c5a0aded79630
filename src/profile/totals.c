#include "profile/totals.h"

#include "profile/counts.h"
#include "profile/format.h"

uint64_t total_instructions(const ProfileFunction *function)
{
    uint64_t instructions = 0;
    VEC_EACH (block, &function->blocks)
        instructions =
            count_sum(instructions, count_product(block->count, block->instruction_count));
    return instructions;
}

void total_function(ProfileFunction *function)
{
    uint64_t samples = 0;
    VEC_EACH (sample, &function->samples)
        samples = count_sum(samples, sample->count);
    function->instructions_run = total_instructions(function);
    function->sample_count = samples;
}

void total_module(ProfileModule *module)
{
    module->instructions_run = 0;
    VEC_EACH (function, &module->functions)
        module->instructions_run = count_sum(module->instructions_run, function->instructions_run);
}

uint32_t caveat_bits(const ProfileModule *module)
{
    return (module->counters_shared ? CAVEAT_COUNTERS_SHARED : 0) |
           (module->counts_lost ? CAVEAT_COUNTS_LOST : 0) |
           (module->targets_lost ? CAVEAT_TARGETS_LOST : 0) |
           (module->cut_off ? CAVEAT_CUT_OFF : 0);
}

void add_caveat_bits(ProfileModule *module, uint64_t bits)
{
    module->counters_shared |= (bits & CAVEAT_COUNTERS_SHARED) != 0;
    module->counts_lost |= (bits & CAVEAT_COUNTS_LOST) != 0;
    module->targets_lost |= (bits & CAVEAT_TARGETS_LOST) != 0;
    module->cut_off |= (bits & CAVEAT_CUT_OFF) != 0;
}
