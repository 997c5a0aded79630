/* count_moves.c - counts how often each conditional move moves, and how often it does not. */
#include "passes/counter_code.h"
#include "passes/passes.h"

/* The condition chooses between two counters, so that no branch can be mispredicted. */
static void count_move(Function *function, BlockId id, Spot spot, uint8_t condition,
                       uint32_t counter)
{
    Snippet snippet = spot_open(function, id, spot, true);
    snippet_add(&snippet, encode_push(RAX));
    snippet_add(&snippet, encode_set_if(condition, RAX));
    snippet_add(&snippet, encode_extend(RAX, RAX, 1, false));
    snippet_increment(&snippet, counter, RAX);
    snippet_add(&snippet, encode_pop(RAX));
    spot_close(&snippet, id, spot, true);
}

/* Of moves in a row that test one condition, the first speaks for all. */
static bool needs_counters(const Block *block, uint32_t position)
{
    const Instruction *move = &block->instructions[position];
    return move->shape->operation == OP_MOVE_IF &&
           !(position && move[-1].shape->operation == OP_MOVE_IF &&
             move[-1].shape->condition / 2 == move->shape->condition / 2);
}

static void count_in_block(const Liveness *liveness, Function *function, BlockId id,
                           ProfileFunction *description)
{
    const Block *block = function_block(function, id);
    RegisterSet live = live_at_end(liveness, block);
    for (uint32_t i = block->instruction_count; i-- > 0;) {
        Instruction instruction = block->instructions[i];
        if (needs_counters(block, i)) {
            count_move(function, id, (Spot){i + 1, live & FLAGS_THAT_INCREMENT_SETS},
                       instruction.shape->condition, description->counter_count);
            vec_push(function->arena, &description->moves,
                     (ProfileMove){instruction.origin, .counter = description->counter_count});
            description->counter_count += MOVE_COUNTERS;
        }
        live = live_before(liveness, &instruction, live);
    }
}

void count_moves(Function *function, ProfileFunction *description)
{
    Liveness liveness = liveness_compute(function, LIVENESS_SAFE);
    for (BlockId id = 0; id < description->blocks.count; id++)
        count_in_block(&liveness, function, id, description);
    vec_sort_by_address(&description->moves);
}
