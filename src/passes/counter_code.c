#include "passes/counter_code.h"

Spot first_spot(const Block *block)
{
    return (Spot){block->instruction_count &&
                      block->instructions[0].shape->operation == OP_END_BRANCH,
                  false};
}

Spot find_spot(const Liveness *liveness, const Block *block, RegisterSet flags)
{
    return find_spot_from(liveness, block, first_spot(block).position, flags);
}

Spot find_spot_from(const Liveness *liveness, const Block *block, uint32_t first, RegisterSet flags)
{
    uint32_t count = block->instruction_count;
    RegisterSet live = live_at_end(liveness, block);
    Spot spot = {first, true};
    if (!(live & flags) && (!count || block_last(block)->shape->flow == FLOW_NEXT))
        spot = (Spot){count, false};
    for (uint32_t i = count; i-- > first;) {
        live = live_before(liveness, &block->instructions[i], live);
        if (!(live & flags))
            spot = (Spot){i, false};
    }
    return spot;
}

Spot spot_on_edge(const Liveness *liveness, const Edge *edge, RegisterSet flags)
{
    return (Spot){0, liveness->at_start[edge->to] & flags};
}

Snippet spot_open(Function *function, BlockId id, Spot spot, bool uses_stack)
{
    const Block *block = function_block(function, id);
    Snippet snippet = snippet_at(
        function, spot.position && spot.position == block->instruction_count
                      ? function_block(function, block_edge(function, block, 0)->to)->frame
                      : block_frame_at(block, spot.position));
    if (spot.saves_flags || uses_stack)
        snippet_skip_red_zone(&snippet);
    if (spot.saves_flags)
        snippet_save_flags(&snippet);
    return snippet;
}

void spot_close(Snippet *snippet, BlockId id, Spot spot, bool uses_stack)
{
    if (spot.saves_flags)
        snippet_restore_flags(snippet);
    if (spot.saves_flags || uses_stack)
        snippet_restore_red_zone(snippet);
    block_splice(function_block(snippet->function, id), spot.position, 0, snippet);
}

MemoryOperand counter_operand(Register index)
{
    MemoryOperand memory = memory_indexed(NO_REGISTER, index, WORD_BYTES);
    memory.segment = SEGMENT_GS;
    return memory;
}

void snippet_increment(Snippet *snippet, uint32_t counter, Register index)
{
    snippet_add_reference(snippet,
                          encode_memory(MEMORY_INCREMENT, NO_REGISTER, counter_operand(index)),
                          REFERENCE_COUNTER, counter);
}

void add_counter(Function *function, BlockId id, Spot spot, uint32_t counter)
{
    Snippet snippet = spot_open(function, id, spot, false);
    snippet_increment(&snippet, counter, NO_REGISTER);
    spot_close(&snippet, id, spot, false);
}
