/* count_directly.c - counters for bursts and probes for coverage. Neither reads what it writes to,
 * but to add one, so any of them can be switched off or entered late. */
#include "passes/counter_code.h"
#include "passes/passes.h"
#include "profile/format.h"
#include "profile/plan.h"

typedef struct {
    Function *function;
    bool is_cover;
    Liveness liveness; /* a probe changes no flags, and needs none */
} Counting;

static void add_probe(Function *function, BlockId id, uint32_t probe)
{
    Spot spot = first_spot(function_block(function, id));
    MemoryOperand memory = counter_operand(NO_REGISTER);
    memory.displacement = (int32_t)(probe % PROBES_PER_COUNTER);
    Snippet snippet = spot_open(function, id, spot, false);
    snippet_add_reference(&snippet, encode_memory_immediate(IMMEDIATE_STORE_8, memory, 1),
                          REFERENCE_COUNTER, probe / PROBES_PER_COUNTER);
    spot_close(&snippet, id, spot, false);
}

static void count_in_block(const Counting *counting, BlockId id, uint32_t counter)
{
    Function *function = counting->function;
    if (counting->is_cover)
        add_probe(function, id, counter);
    else
        add_counter(
            function, id,
            find_spot(&counting->liveness, function_block(function, id), FLAGS_THAT_INCREMENT_SETS),
            counter);
}

static void count_on_edge(const Counting *counting, uint32_t edge, uint32_t counter)
{
    Function *function = counting->function;
    if (counting->is_cover) {
        add_probe(function, function_split_edge(function, edge), counter);
        return;
    }
    Spot spot =
        spot_on_edge(&counting->liveness, &function->edges.items[edge], FLAGS_THAT_INCREMENT_SETS);
    add_counter(function, function_split_edge(function, edge), spot, counter);
}

/* Coverage must not claim the way back from a call that never came back. */
static bool counts_in_source(const Counting *counting, const ProfileEdge *edge)
{
    const Block *source = function_block(counting->function, edge->from);
    return source->edge_count == 1 && source->end != END_DISPATCH &&
           !(counting->is_cover && source->may_leave && source->end != END_INDIRECT_JUMP);
}

void count_directly(Function *function, ProfileMode mode, ProfileFunction *description)
{
    Counting counting = {.function = function, .is_cover = mode == PROFILE_COVER};
    if (!counting.is_cover)
        counting.liveness = liveness_compute(function, LIVENESS_SAFE);
    plan_place_directly(description, mode, function->arena);

    for (BlockId id = 0; id < description->blocks.count; id++)
        if (description->blocks.items[id].counter != NO_INDEX)
            count_in_block(&counting, id, description->blocks.items[id].counter);
    for (uint32_t i = 0; i < description->edges.count; i++) {
        const ProfileEdge *edge = &description->edges.items[i];
        if (edge->counter != NO_INDEX && counts_in_source(&counting, edge))
            count_in_block(&counting, edge->from, edge->counter);
        else if (edge->counter != NO_INDEX)
            count_on_edge(&counting, i, edge->counter);
    }
}
