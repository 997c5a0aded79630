/* mark_transfers.c - finds where a thread can pass between the original and the copy. */
#include "passes/passes.h"
#include "x86/encode.h"

/* From a table's load on, the copy's registers differ. */
static uint32_t shared_length(const Block *block)
{
    if (block->end == END_INDIRECT_JUMP)
        return block->instruction_count - 1 - block->table_load;
    return block->instruction_count && block_last(block)->origin ? block->instruction_count : 0;
}

static bool can_be_gate(const Program *program, const Instruction *instruction)
{
    if (instruction->shape->length < JUMP_BYTES ||
        (program_marks(program, instruction->origin) & MARK_READ))
        return false;
    for (uint32_t i = 1; i < JUMP_BYTES; i++)
        if (program_marks(program, instruction->origin + i) & MARKS_THAT_PIN)
            return false;
    return true;
}

static bool add_gate(const Function *function, Block *block)
{
    for (uint32_t i = 0; i < shared_length(block); i++)
        if (can_be_gate(function->program, &block->instructions[i])) {
            block->instructions[i].transfer = TRANSFER_GATE;
            return true;
        }
    return false;
}

/* Peels off the blocks from which every path meets a gate or leaves. The rest can loop for ever. */
static void mark_gateless_loops(Function *function, const bool *has_gate)
{
    uint32_t *open_edges = arena_array(function->arena, uint32_t, function->blocks.count);
    Predecessors predecessors = function_predecessors(function);
    IndexVec peeled = {0};
    for (BlockId id = 0; id < function->blocks.count; id++) {
        open_edges[id] = has_gate[id] ? 0 : function_block(function, id)->edge_count;
        if (!open_edges[id])
            vec_push(function->arena, &peeled, id);
    }
    while (peeled.count) {
        BlockId id = vec_pop(&peeled);
        EACH_PREDECESSOR (source, &predecessors, id)
            if (source->edge != NO_INDEX && open_edges[source->from] &&
                --open_edges[source->from] == 0)
                vec_push(function->arena, &peeled, source->from);
    }
    for (BlockId id = 0; id < function->blocks.count; id++)
        for (uint32_t i = 0; open_edges[id] && i < shared_length(function_block(function, id)); i++)
            function_block(function, id)->instructions[i].transfer = TRANSFER_LOOP;
}

void mark_transfers(Function *function, bool gates)
{
    VEC_EACH (block, &function->blocks)
        for (uint32_t i = 0; i < shared_length(block); i++)
            block->instructions[i].transfer = TRANSFER_EXIT;
    /* A copy's tables hold only on paths from its own entry. */
    if (!gates ||
        (function->tables.count && family_has_other_entry(function->program, function->entry)))
        return;
    bool *has_gate = arena_array(function->arena, bool, function->blocks.count);
    for (BlockId id = 0; id < function->blocks.count; id++)
        has_gate[id] = add_gate(function, function_block(function, id));
    mark_gateless_loops(function, has_gate);
}
