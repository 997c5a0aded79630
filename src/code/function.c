#include "code/function.h"

#include "code/shape_at.h"

bool instruction_is_copied(const Function *function, const Instruction *instruction)
{
    const Shape *shape = instruction->shape;
    if (shape->operation == OP_NOP)
        return instruction->origin
                   ? addresses_contain(&function->program->module->probes, instruction->origin)
                   : instruction->reference != REFERENCE_NONE;
    if (shape->operation == OP_END_BRANCH)
        return instruction->origin != function->entry->start;
    return !shape_is_direct_transfer(shape) || instruction->reference != REFERENCE_NONE ||
           shape->flow == FLOW_CALL;
}

uint64_t original_end(const Function *function, const Instruction *instruction)
{
    const Module *module = function->program->module;
    const Shape *shape = NULL;
    if ((uintptr_t)instruction->bytes - (uintptr_t)module->file.data >= module->file.size) {
        shape = shape_at(module, function->decoder, instruction->origin);
    }
    return instruction->origin + (shape ? shape : instruction->shape)->length;
}

const MarkSite *instruction_site(const Function *function, const Instruction *instruction)
{
    if (instruction->shape->operation != OP_SITE)
        return NULL;
    return instruction->target ? &function->new_sites.items[instruction->target - 1]
                               : module_site_at(function->program->module, instruction->origin);
}

uint32_t block_copied_size(const Function *function, const Block *block)
{
    uint32_t size = 0;
    for (uint32_t i = 0; i < block->instruction_count; i++)
        if (instruction_is_copied(function, &block->instructions[i]))
            size += block->instructions[i].shape->length;
    return size;
}

Graph function_graph(const Function *function)
{
    GraphEdge *edges = arena_array(function->arena, GraphEdge, function->edges.count);
    for (BlockId id = 0; id < function->blocks.count; id++)
        EACH_SUCCESSOR (edge, function, function_block(function, id))
            edges[edge - function->edges.items] = (GraphEdge){id, edge->to};
    return (Graph){function->blocks.count, function->edges.count, edges};
}

Predecessors function_predecessors(const Function *function)
{
    /* Each list is counted two places ahead and filled one ahead, which leaves its start. */
    uint32_t count = function->blocks.count;
    uint32_t *first = arena_array(function->arena, uint32_t, count + 2);
    VEC_EACH (block, &function->blocks) {
        EACH_SUCCESSOR (edge, function, block)
            first[edge->to + 2]++;
        if (block_landing_pad(function, block) != NO_INDEX)
            first[block_landing_pad(function, block) + 2]++;
    }
    for (uint32_t i = 2; i < count + 2; i++)
        first[i] += first[i - 1];

    Predecessor *items = arena_reserve(function->arena, first[count + 1], sizeof *items);
    for (BlockId id = 0; id < count; id++) {
        const Block *block = function_block(function, id);
        for (uint32_t i = 0; i < block->edge_count; i++)
            items[first[block_edge(function, block, i)->to + 1]++] =
                (Predecessor){id, block->first_edge + i};
        if (block_landing_pad(function, block) != NO_INDEX)
            items[first[block_landing_pad(function, block) + 1]++] = (Predecessor){id, NO_INDEX};
    }
    return (Predecessors){first, items};
}
