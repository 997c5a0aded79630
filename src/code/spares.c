#include "code/spares.h"

#include "code/lift.h"
#include "code/neighbours.h"
#include "code/stack.h"
#include "x86/opcodes.h"

/* Compilers spread the carry over a register by subtracting that from itself. */
static bool ignores_inputs(const Shape *shape)
{
    return shape->flow == FLOW_SYSTEM || (shape->operands[0].reg == shape->operands[1].reg &&
                                          strcmp(opcode_name(shape->opcode), "sbb") == 0);
}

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
            if ((shape->reads & left) && !ignores_inputs(shape))
                taken |= shape->reads & left;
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
    RegisterSet suspected = entry->read_first & SPARE_REGISTERS;
    for (uint32_t i = entry->family; i != NO_INDEX; i = program->regions.items[i].next_in_family)
        if (!program->regions.items[i].is_entry)
            suspected |= program->regions.items[i].read_first & SPARE_REGISTERS;
    Function function;
    if (!suspected || lift_function(program, entry, &program->decoders[0], scratch, &function))
        return suspected;
    return read_before_written(&function);
}

typedef struct {
    Program *program;
    uint32_t count;
    Neighbours callers, callees;
    Arena scratch;
} Finder;

static void find_neighbours(Finder *finder)
{
    const Program *program = finder->program;
    finder->callers = no_neighbours(program, &finder->scratch);
    finder->callees = no_neighbours(program, &finder->scratch);
    for (uint32_t i = 0; i < finder->count; i++) {
        const Region *region = &program->regions.items[i];
        for (const Link *link = region->links; link < region->links + region->link_count; link++) {
            const Region *callee =
                link_transfers_control(link) ? program_region_at(program, link->target) : NULL;
            if (callee && callee != region) {
                add_neighbour(&finder->callers, region_number(program, callee), i, link);
                add_neighbour(&finder->callees, i, region_number(program, callee), link);
            }
        }
    }
}

/* Each region hands its set on to its neighbours, but for what it stops. */
static void spread(Finder *finder, const Neighbours *lists, RegisterSet *sets,
                   const RegisterSet *stops)
{
    IndexVec changed = {0};
    for (uint32_t i = 0; i < finder->count; i++)
        if (sets[i])
            vec_push(&finder->scratch, &changed, i);
    while (changed.count) {
        uint32_t from = vec_pop(&changed);
        RegisterSet handed = sets[from] & ~(stops ? stops[from] : 0);
        for (const Neighbour *neighbour =
                 neighbour_at(lists, handed ? lists->first[from] : NO_INDEX);
             neighbour; neighbour = neighbour_at(lists, neighbour->next)) {
            uint32_t to = neighbour->region;
            if (handed & ~sets[to])
                vec_push(&finder->scratch, &changed, to);
            sets[to] |= handed;
        }
    }
}

static RegisterSet *find_own_reads(Finder *finder)
{
    RegisterSet *taken = arena_array(&finder->scratch, RegisterSet, finder->count);
    Arena lifted = {0};
    for (uint32_t i = 0; i < finder->count; i++) {
        const Region *region = &finder->program->regions.items[i];
        taken[i] = region->is_entry ? taken_by(finder->program, region, &lifted) : 0;
        arena_reset(&lifted);
    }
    arena_free(&lifted);
    return taken;
}

/* Where some path never returns, a write to a spare may be on that path. */
static RegisterSet changed_by(const Region *region)
{
    return (region->written & (CALLEE_SAVED | (region->may_leave ? 0 : SPARE_REGISTERS))) |
           (region->calls_unknown_code ? SPARE_REGISTERS : 0);
}

/* What a function reads or stores first, it may also restore. */
static void find_changed(Finder *finder, const RegisterSet *taken, Spares *spares)
{
    const Region *regions = finder->program->regions.items;
    RegisterSet *changed = arena_array(&finder->scratch, RegisterSet, finder->count);
    RegisterSet *stops = arena_array(&finder->scratch, RegisterSet, finder->count);
    for (uint32_t i = 0; i < finder->count; i++) {
        changed[i] = changed_by(&regions[i]);
        stops[i] = regions[i].may_return ? taken[i] | (regions[i].stored_first & CALLEE_SAVED)
                                         : GENERAL_REGISTERS;
    }
    spread(finder, &finder->callers, changed, stops);
    for (uint32_t i = 0; i < finder->count; i++) {
        spares->spoilt[i] = changed[i] & SPARE_REGISTERS & ~taken[i];
        spares->unsaved[i] = changed[i] & CALLEE_SAVED & ~stops[i];
    }
}

static void find_unkept(Finder *finder, const RegisterSet *taken, Spares *spares)
{
    const Region *regions = finder->program->regions.items;
    RegisterSet *used = arena_array(&finder->scratch, RegisterSet, finder->count);
    RegisterSet *stops = arena_array(&finder->scratch, RegisterSet, finder->count);
    for (uint32_t i = 0; i < finder->count; i++) {
        used[i] = (regions[i].written | regions[i].read_first) & SPARE_REGISTERS;
        stops[i] = spares->spoilt[i] & ~used[i];
    }
    spread(finder, &finder->callees, used, stops);
    for (uint32_t i = 0; i < finder->count; i++)
        spares->unkept[i] = spares->spoilt[i] | (SPARE_REGISTERS & ~taken[i] & ~used[i]);
}

static bool has_known_address(const Program *program, const Region *entry)
{
    const Symbol *symbol = module_function_at(program->module, entry->start);
    return (program_marks(program, entry->start) & MARK_TAKEN) || (symbol && symbol->exported);
}

/* One function decides this for the whole module, and compilers do read undefined values on paths
 * that cannot run. So here a caller that writes the register is not taken to pass it on. */
static RegisterSet find_taken_by_pointers(Finder *finder, const RegisterSet *own_reads)
{
    const Program *program = finder->program;
    RegisterSet *taken = arena_copy(&finder->scratch, own_reads, finder->count, sizeof *taken);
    RegisterSet *stops = arena_array(&finder->scratch, RegisterSet, finder->count), all = 0;
    for (uint32_t i = 0; i < finder->count; i++)
        stops[i] = program->regions.items[i].written & ~own_reads[i];
    spread(finder, &finder->callers, taken, stops);
    VEC_EACH (number, &program->functions) {
        const Region *entry = &program->regions.items[*number];
        RegisterSet own =
            (taken[*number] & ~stops[*number]) | (entry->takes_flags ? ARITHMETIC_FLAGS : 0);
        all |= own && has_known_address(program, entry) ? own : 0;
    }
    return all;
}

Spares find_spares(Program *program, Arena *arena)
{
    uint32_t count = program->regions.count;
    Finder finder = {.program = program, .count = count};
    find_neighbours(&finder);
    RegisterSet *taken = find_own_reads(&finder);
    Spares spares = {arena_array(arena, RegisterSet, count), arena_array(arena, RegisterSet, count),
                     arena_array(arena, RegisterSet, count),
                     find_taken_by_pointers(&finder, taken)};
    /* A caller may pass its own caller's value on. */
    spread(&finder, &finder.callers, taken, NULL);
    find_changed(&finder, taken, &spares);
    find_unkept(&finder, taken, &spares);
    arena_free(&finder.scratch);
    return spares;
}
