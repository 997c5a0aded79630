#include "base/map.h"
#include "passes/passes.h"

void attach_targets(Function *function, const ProfileFunction *profile)
{
    const ProfileTarget *targets = profile->targets.items;
    IndexMap first_at = {0}; /* by the address at which the block ends */
    for (uint32_t i = profile->targets.count; i-- > 0;)
        map_put(function->arena, &first_at,
                profile_block_end(&profile->blocks.items[targets[i].block]), i);
    VEC_EACH (block, &function->blocks) {
        if (block->end != END_INDIRECT_CALL && block->end != END_INDIRECT_TAIL)
            continue;
        const Instruction *last = block_last(block);
        uint32_t first = map_get(&first_at, last->origin + last->shape->length);
        for (uint32_t i = first;
             i < profile->targets.count && targets[i].block == targets[first].block; i++) {
            block->targets = &targets[first];
            block->target_count++;
        }
    }
}
