#include "passes/passes.h"

void patch_labels(Function *function)
{
    if (function->dispatches.count == function->tables.count)
        return;
    /* A copy's tables hold only on paths from its own entry, so no other function may come in. */
    function->needs_original = family_has_other_entry(function->program, function->entry);
    if (function->needs_original)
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
