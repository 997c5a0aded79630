#include "code/spares.h"

#include "code/lift.h"

/* Unlike liveness, this takes a write of a part for a write of the whole, as compilers do. */
static RegisterSet read_before_written(const Function *function)
{
    RegisterSet *unwritten = arena_array(function->arena, RegisterSet, function->blocks.count);
    RegisterSet taken = 0;
    IndexVec pending = {0};
    unwritten[BLOCK_ENTRY] = SPARE_REGISTERS;
    vec_push(function->arena, &pending, BLOCK_ENTRY);
    while (pending.count) {
        BlockId id = vec_pop(&pending);
        const Block *block = function_block(function, id);
        RegisterSet left = unwritten[id];
        for (uint32_t i = 0; i < block->instruction_count; i++) {
            const Shape *shape = block->instructions[i].shape;
            taken |= shape->flow == FLOW_SYSTEM ? 0 : shape->reads & left;
            left &= ~shape->writes;
        }
        EACH_SUCCESSOR (edge, function, block)
            if (left & ~unwritten[edge->to]) {
                unwritten[edge->to] |= left;
                vec_push(function->arena, &pending, edge->to);
            }
    }
    return taken;
}

/* The survey went by the order of addresses, which only raises a suspicion. */
static RegisterSet taken_by(Program *program, const Region *entry, Arena *scratch)
{
    RegisterSet suspected = entry->spares_read_first;
    for (uint32_t i = entry->family; i != NO_INDEX; i = program->regions.items[i].next_in_family)
        if (!program->regions.items[i].is_entry)
            suspected |= program->regions.items[i].spares_read_first;
    Function function;
    if (!suspected || lift_function(program, entry, &program->decoders[0], scratch, &function))
        return suspected;
    return read_before_written(&function);
}

/* From callers to callees, by region. */
static Graph find_transfers(const Program *program, Arena *arena)
{
    VEC(GraphEdge) edges = {0};
    VEC_EACH (region, &program->regions)
        for (const Link *link = region->links; link < region->links + region->link_count; link++) {
            const Region *callee =
                link_transfers_control(link) ? program_region_at(program, link->target) : NULL;
            if (callee && callee != region)
                vec_push(
                    arena, &edges,
                    (GraphEdge){region_number(program, region), region_number(program, callee)});
        }
    return (Graph){program->regions.count, edges.count, edges.items};
}

/* A caller that writes a register does not pass its own caller's value on. */
static void tell_callers(const Program *program, Spares *spares, Arena *scratch)
{
    Graph graph = find_transfers(program, scratch);
    uint32_t *first = arena_indexes(scratch, graph.node_count);
    uint32_t *next = arena_reserve(scratch, graph.edge_count, sizeof *next);
    IndexVec changed = {0};
    for (uint32_t i = 0; i < graph.edge_count; i++) {
        next[i] = first[graph.edges[i].to];
        first[graph.edges[i].to] = i;
    }
    for (uint32_t i = 0; i < graph.node_count; i++)
        vec_push(scratch, &changed, i);
    while (changed.count) {
        uint32_t callee = vec_pop(&changed);
        RegisterSet spoilt = program->regions.items[callee].may_return
                                 ? spares->spoilt[callee] & spares->untaken[callee]
                                 : 0;
        for (uint32_t i = first[callee]; i != NO_INDEX; i = next[i]) {
            uint32_t caller = graph.edges[i].from;
            RegisterSet untaken =
                spares->untaken[callee] | program->regions.items[caller].spares_written;
            if ((spares->untaken[caller] & ~untaken) || (spoilt & ~spares->spoilt[caller]))
                vec_push(scratch, &changed, caller);
            spares->untaken[caller] &= untaken;
            spares->spoilt[caller] |= spoilt;
        }
    }
}

static bool has_known_address(const Program *program, const Region *entry)
{
    const Symbol *symbol = module_function_at(program->module, entry->start);
    return (program_marks(program, entry->start) & MARK_TAKEN) || (symbol && symbol->exported);
}

Spares find_spares(Program *program, Arena *arena)
{
    uint32_t count = program->regions.count;
    Spares spares = {arena_array(arena, RegisterSet, count), arena_array(arena, RegisterSet, count),
                     SPARE_REGISTERS};
    Arena scratch = {0};
    for (uint32_t i = 0; i < count; i++) {
        const Region *region = &program->regions.items[i];
        spares.untaken[i] =
            SPARE_REGISTERS & ~(region->is_entry ? taken_by(program, region, &scratch) : 0);
        spares.spoilt[i] = spares.untaken[i] &
                           (region->calls_unknown_code ? SPARE_REGISTERS : region->spares_written);
        arena_reset(&scratch);
    }
    tell_callers(program, &spares, &scratch);
    arena_free(&scratch);
    VEC_EACH (number, &program->functions) {
        spares.spoilt[*number] &= spares.untaken[*number];
        if (has_known_address(program, &program->regions.items[*number]))
            spares.untaken_by_pointers &= spares.untaken[*number];
    }
    return spares;
}
