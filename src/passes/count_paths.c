/* count_paths.c - counts acyclic paths. Up to the first place where two ways meet, a path's number
 * is a constant, and counting it is one increment. From there on it is kept in a word of the
 * thread's counters, as no register is free. A signal handler or a late entry may leave anything in
 * that word, so it is masked before use. */
#include "passes/counter_code.h"
#include "passes/passes.h"
#include "profile/graph_index.h"
#include "profile/paths.h"

enum { CALLEES_LOOKED_AT = 32 };

/* The running path's number: `value`, plus the word if it is in use. */
typedef struct {
    uint32_t value;
    bool uses_word;
} Number;

/* The code for one place. */
typedef struct {
    bool counts, stores;
    Number counted, stored;
} Step;

typedef struct {
    Function *function;
    const ProfileFunction *description;
    PathNumbering numbering;
    bool *is_meeting; /* for each block: its paths' numbers differ, and so lie in the word */
    Number *numbers;  /* at the start of each block */
    Step *block_steps, *edge_steps;
} PathCounter;

/* A short search, which says yes when in doubt. */
static bool may_reenter(const Function *function, uint64_t callee)
{
    uint64_t pending[CALLEES_LOOKED_AT] = {callee};
    for (uint32_t next = 0, count = 1; next < count; next++) {
        const Region *region = program_region_at(function->program, pending[next]);
        if (!region || region->is_stub || region->may_leave || region->calls_outside ||
            region->has_indirect_jump || region->family == function->entry->family)
            return true;
        for (const Link *link = region->links; link < region->links + region->link_count; link++) {
            if (link_transfers_control(link) && count == CALLEES_LOOKED_AT)
                return true;
            if (link_transfers_control(link))
                pending[count++] = link->target;
        }
    }
    return false;
}

static bool must_end_paths(const Function *function, const Block *block)
{
    if (block->end == END_INDIRECT_JUMP || block->end == END_DISPATCH)
        return false;
    return block->may_leave || block->end == END_INDIRECT_CALL ||
           (block->end == END_CALL && may_reenter(function, block->callee));
}

static void find_meetings(PathCounter *counter)
{
    const ProfileFunction *description = counter->description;
    const uint32_t *ways_in = count_ways_in(description, counter->function->arena);
    VEC_EACH (edge, &description->edges)
        counter->is_meeting[edge->to] |=
            edge_continues_paths(description, edge) && ways_in[edge->to] > 1;
    for (BlockId id = 0; id < description->blocks.count; id++)
        counter->numbers[id] = counter->is_meeting[id]
                                   ? (Number){0, true}
                                   : (Number){counter->numbering.starts[id], false};
}

static void plan_edge(PathCounter *counter, uint32_t index)
{
    const ProfileEdge *edge = &counter->description->edges.items[index];
    const Block *source = function_block(counter->function, edge->from);
    bool has_ended = counter->description->blocks.items[edge->from].ends_paths;
    Step *step = source->edge_count == 1 && source->end != END_DISPATCH && !has_ended
                     ? &counter->block_steps[edge->from]
                     : &counter->edge_steps[index];
    Number number = counter->numbers[edge->from];
    number.value += counter->numbering.offsets[index];
    step->counts = edge->ends_paths && !has_ended;
    step->counted = number;
    if (!edge_continues_paths(counter->description, edge))
        number = (Number){counter->numbering.starts[edge->to], false};

    step->stores = counter->is_meeting[edge->to] && (number.value || !number.uses_word);
    step->stored = number;
    if (!counter->is_meeting[edge->to])
        counter->numbers[edge->to] = number;
}

static void plan_steps(PathCounter *counter)
{
    const PathNumbering *numbering = &counter->numbering;
    for (uint32_t i = numbering->order.count; i-- > 0;) {
        BlockId id = numbering->order.items[i];
        if (counter->description->blocks.items[id].ends_paths)
            counter->block_steps[id] = (Step){.counts = true, .counted = counter->numbers[id]};
        for (uint32_t edge = numbering->first_edges[id]; edge < numbering->first_edges[id + 1];
             edge++)
            plan_edge(counter, edge);
    }
}

static bool needs_register(const Step *step)
{
    return step->counts && step->counted.uses_word;
}

static RegisterSet changed_flags(const Step *step)
{
    if (needs_register(step) || (step->stores && step->stored.uses_word))
        return ARITHMETIC_FLAGS;
    return step->counts ? FLAGS_THAT_INCREMENT_SETS : 0;
}

static void add_count(const PathCounter *counter, Snippet *snippet, Number number)
{
    uint32_t word = counter->description->path_counter;
    uint32_t mask = paths_counter_count(&counter->numbering) - 1;
    if (!number.uses_word) {
        snippet_increment(snippet, word + 1 + (number.value & mask), NO_REGISTER);
        return;
    }
    snippet_add(snippet, encode_push(RAX));
    snippet_add_reference(snippet, encode_memory(MEMORY_LOAD, RAX, counter_operand(NO_REGISTER)),
                          REFERENCE_COUNTER, word);
    if (number.value)
        snippet_add(snippet,
                    encode_memory(MEMORY_LOAD_ADDRESS, RAX, memory_at(RAX, (int32_t)number.value)));
    snippet_add(snippet, encode_and_32(RAX, (int32_t)mask));
    snippet_increment(snippet, word + 1, RAX);
    snippet_add(snippet, encode_pop(RAX));
}

static void add_step(const PathCounter *counter, BlockId id, Spot spot, const Step *step)
{
    Snippet snippet = spot_open(counter->function, id, spot, needs_register(step));
    if (step->counts)
        add_count(counter, &snippet, step->counted);
    if (step->stores)
        snippet_add_reference(
            &snippet,
            encode_memory_immediate(step->stored.uses_word ? IMMEDIATE_ADD : IMMEDIATE_STORE,
                                    counter_operand(NO_REGISTER), (int32_t)step->stored.value),
            REFERENCE_COUNTER, counter->description->path_counter);
    spot_close(&snippet, id, spot, needs_register(step));
}

static void add_steps(const PathCounter *counter)
{
    Function *function = counter->function;
    Liveness liveness = liveness_compute(function, LIVENESS_SAFE);
    for (BlockId id = 0; id < counter->description->blocks.count; id++) {
        const Step *step = &counter->block_steps[id];
        if (step->counts || step->stores)
            add_step(counter, id,
                     find_spot(&liveness, function_block(function, id), changed_flags(step)), step);
    }
    for (uint32_t i = 0; i < counter->description->edges.count; i++) {
        const Step *step = &counter->edge_steps[i];
        if (step->counts || step->stores) {
            Spot spot = spot_on_edge(&liveness, &function->edges.items[i], changed_flags(step));
            add_step(counter, function_split_edge(function, i), spot, step);
        }
    }
}

void count_paths(Function *function, ProfileFunction *description)
{
    Arena *arena = function->arena;
    uint32_t block_count = description->blocks.count;
    for (BlockId id = 0; id < block_count; id++)
        description->blocks.items[id].ends_paths =
            must_end_paths(function, function_block(function, id));
    PathCounter counter = {function,
                           description,
                           paths_place(description, arena),
                           arena_array(arena, bool, block_count),
                           arena_array(arena, Number, block_count),
                           arena_array(arena, Step, block_count),
                           arena_array(arena, Step, description->edges.count)};
    find_meetings(&counter);
    plan_steps(&counter);
    add_steps(&counter);
}
