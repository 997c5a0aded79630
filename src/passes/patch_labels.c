#include "passes/passes.h"

/* A copy's tables hold only on paths from its own entry, so no other function may be sent into it. */
static bool shares_code(const Function *function)
{
    const Region *regions = function->program->regions.items;
    for (uint32_t i = function->entry->family; i != NO_INDEX; i = regions[i].next_in_family)
        if (regions[i].is_entry && &regions[i] != function->entry)
            return true;
    return false;
}

void patch_labels(Function *function)
{
    if (function->dispatches.count == function->tables.count || shares_code(function))
        return;
    VEC_EACH (dispatch, &function->dispatches) {
        if (dispatch->table != NO_INDEX)
            continue;
        EACH_SUCCESSOR (edge, function, function_block(function, dispatch->block)) {
            Block *label = function_block(function, edge->to);
            label->is_transfer_point = edge->to != BLOCK_ENTRY && label->instruction_count &&
                                       label->instructions[0].origin == label->address;
        }
    }
}
