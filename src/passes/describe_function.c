#include "code/fingerprint.h"
#include "code/imports.h"
#include "code/lift.h"
#include "passes/passes.h"

static ProfileBlockEnd stored_end(const Function *function, const Block *block)
{
    static const uint8_t ends[] = {
        [END_FALL] = PROFILE_END_FALL,
        [END_JUMP] = PROFILE_END_JUMP,
        [END_BRANCH] = PROFILE_END_BRANCH,
        [END_CALL] = PROFILE_END_CALL,
        [END_INDIRECT_CALL] = PROFILE_END_INDIRECT_CALL,
        [END_TAIL_CALL] = PROFILE_END_TAIL_CALL,
        [END_INDIRECT_TAIL] = PROFILE_END_INDIRECT_TAIL,
        [END_INDIRECT_JUMP] = PROFILE_END_INDIRECT_JUMP,
        [END_DISPATCH] = PROFILE_END_DISPATCH,
        [END_RETURN] = PROFILE_END_RETURN,
        [END_TRAP] = PROFILE_END_TRAP,
    };
    const char *name;
    if (block->end == END_INDIRECT_TAIL && block_last(block)->target &&
        import_slot(function->program->module, block_last(block)->target, &name))
        return PROFILE_END_TAIL_CALL;
    return ends[block->end];
}

static ProfileBlock describe_block(const Function *function, BlockId id)
{
    const Block *block = function_block(function, id);
    uint32_t count =
        block->instruction_count && block_last(block)->origin ? block->instruction_count : 0;
    uint8_t *lengths = arena_reserve(function->arena, count, 1);
    for (uint32_t i = 0; i < count; i++)
        lengths[i] = block->instructions[i].shape->length;
    return (ProfileBlock){.address = block->address,
                          .callee = block->callee,
                          .lengths = lengths,
                          .instruction_count = count,
                          .fingerprint = count ? block_fingerprint(function, block) : 0,
                          .counter = NO_INDEX,
                          .target_slot = NO_INDEX,
                          .end = (uint8_t)stored_end(function, block),
                          .is_entry = id == BLOCK_ENTRY || block->is_landing_pad,
                          .may_leave = block->may_leave};
}

void describe_function(const Function *function, ProfileFunction *description)
{
    Graph graph = function_graph(function);
    description->blocks.items =
        arena_reserve(function->arena, graph.node_count, sizeof(ProfileBlock));
    description->blocks.count = description->blocks.capacity = graph.node_count;
    description->edges.items =
        arena_reserve(function->arena, graph.edge_count, sizeof(ProfileEdge));
    description->edges.count = description->edges.capacity = graph.edge_count;
    for (BlockId id = 0; id < graph.node_count; id++)
        description->blocks.items[id] = describe_block(function, id);
    for (uint32_t i = 0; i < graph.edge_count; i++)
        description->edges.items[i] =
            (ProfileEdge){graph.edges[i].from, graph.edges[i].to, .counter = NO_INDEX};
}

ProfileFunction describe_entry(const Program *program, const Region *entry, Decoder *decoder)
{
    const Symbol *symbol = module_function_at(program->module, entry->start);
    return (ProfileFunction){.address = entry->start,
                             .size = entry->end - entry->start,
                             .hash = region_hash(program, entry, decoder),
                             .name = symbol ? symbol->name : NULL};
}

void describe_counts(const Function *function, ProfileFunction *description)
{
    for (BlockId id = 0; id < function->blocks.count; id++)
        description->blocks.items[id].count = function_block(function, id)->count;
    description->calls = function_block(function, BLOCK_ENTRY)->count;
    for (uint32_t i = 0; i < function->edges.count; i++) {
        const Edge *edge = &function->edges.items[i];
        description->edges.items[i].count = edge->count;
        description->calls -= edge->to == BLOCK_ENTRY ? MIN(edge->count, description->calls) : 0;
    }
}
