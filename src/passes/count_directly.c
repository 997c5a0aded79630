/* count_directly.c - counters for bursts and probes for coverage. Neither reads what it writes to,
 * but to add one, so any of them can be switched off or entered late. */
#include "passes/counter_code.h"
#include "passes/passes.h"
#include "profile/format.h"
#include "profile/plan.h"

/* Unwinding may need the others even where no instruction does. */
static const Register SCRATCH[] = {RAX, RCX, RDX, RSI, RDI, R8, R9, R10, R11};

typedef struct {
    Function *function;
    bool is_cover;
    Liveness liveness;
} Counting;

static void snippet_probe(Snippet *snippet, uint32_t probe, MemoryOperand memory)
{
    memory.displacement = (int32_t)(probe % PROBES_PER_COUNTER);
    snippet_add_reference(snippet, encode_memory_immediate(IMMEDIATE_STORE_8, memory, 1),
                          REFERENCE_COUNTER, probe / PROBES_PER_COUNTER);
}

static void add_probe(Function *function, BlockId id, uint32_t probe)
{
    Spot spot = first_spot(function_block(function, id));
    Snippet snippet = spot_open(function, id, spot, false);
    snippet_probe(&snippet, probe, counter_operand(NO_REGISTER));
    spot_close(&snippet, id, spot, false);
}

/* One that is dead at the plain branch that ends the block, or NO_REGISTER. */
static Register register_at_branch(const Liveness *liveness, const Block *block)
{
    if (block->end != END_BRANCH || block_last(block)->shape->flow != FLOW_BRANCH)
        return NO_REGISTER;
    RegisterSet live = live_at_end(liveness, block);
    for (size_t i = 0; i < COUNT(SCRATCH); i++)
        if (!(live & REGISTER_BIT(SCRATCH[i])))
            return SCRATCH[i];
    return NO_REGISTER;
}

/* A probe on a taken edge costs a jump. Here the branch's condition picks one of two instead. */
static void add_probe_pair(const Counting *counting, const ProfileEdge *taken)
{
    Block *block = function_block(counting->function, taken->from);
    Register reg = register_at_branch(&counting->liveness, block);
    MemoryOperand memory = counter_operand(reg);
    memory.scale = 1;
    Snippet snippet = snippet_at(counting->function, block_last(block)->frame);
    snippet_add(&snippet, encode_set_8(reg, block_last(block)->shape->condition ^ 1));
    snippet_add(&snippet, encode_widen_8(reg));
    snippet_probe(&snippet, taken->counter, memory);
    block_splice(block, block->instruction_count - 1, 0, &snippet);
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
    Counting counting = {function, mode == PROFILE_COVER,
                         liveness_compute(function, LIVENESS_SAFE)};
    bool *can_pair = arena_array(function->arena, bool, description->blocks.count);
    for (BlockId id = 0; counting.is_cover && id < description->blocks.count; id++)
        can_pair[id] =
            register_at_branch(&counting.liveness, function_block(function, id)) != NO_REGISTER;
    plan_place_directly(description, mode, can_pair, function->arena);

    for (BlockId id = 0; id < description->blocks.count; id++)
        if (description->blocks.items[id].counter != NO_INDEX)
            count_in_block(&counting, id, description->blocks.items[id].counter);
    for (uint32_t i = 0; i < description->edges.count; i++) {
        const ProfileEdge *edge = &description->edges.items[i];
        if (edge->counter == NO_INDEX)
            continue;
        if (can_pair[edge->from] && i == function_block(function, edge->from)->first_edge)
            add_probe_pair(&counting, &description->edges.items[i++]);
        else if (counts_in_source(&counting, edge))
            count_in_block(&counting, edge->from, edge->counter);
        else
            count_on_edge(&counting, i, edge->counter);
    }
}
