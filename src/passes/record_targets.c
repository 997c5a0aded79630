#include "code/edit.h"
#include "passes/passes.h"

enum { ARGUMENT_COUNT = 2 };

static void record_target(Function *function, Block *block, uint32_t slot)
{
    const Instruction *transfer = block_last(block);
    Operand target = transfer->shape->operands[0];
    /* Nothing says which code the pointer leads to, and an indirect jump may carry flags there. */
    bool saves_flags = block->end == END_INDIRECT_TAIL &&
                       (function->entry->returns_flags || function->entry->takes_flags);
    Snippet snippet = snippet_at(function, transfer->frame);
    snippet_skip_red_zone(&snippet);
    if (saves_flags)
        snippet_save_flags(&snippet);
    if (target.kind == OPERAND_MEMORY)
        snippet_add_with_operand(&snippet, MEMORY_PUSH, NO_REGISTER, transfer);
    else
        snippet_add(&snippet, encode_push(target.reg));
    snippet_add_reference(&snippet, encode_push_immediate(0), REFERENCE_COUNTER_NUMBER, slot);
    snippet_call_runtime(&snippet, RUNTIME_RECORD_TARGET, ARGUMENT_COUNT);
    if (saves_flags)
        snippet_restore_flags(&snippet);
    snippet_restore_red_zone(&snippet);
    block_splice(block, block->instruction_count - 1, 0, &snippet);
}

void record_targets(Function *function, const ProfileFunction *description)
{
    for (BlockId id = 0; id < description->blocks.count; id++)
        if (description->blocks.items[id].target_slot != NO_INDEX)
            record_target(function, function_block(function, id),
                          description->blocks.items[id].target_slot);
}
