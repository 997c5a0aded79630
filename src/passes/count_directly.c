/* count_directly.c - counters for bursts and probes for coverage. Neither reads what it writes to,
 * but to add one, so any of them can be switched off or entered late. */
#include "passes/counter_code.h"
#include "passes/passes.h"
#include "profile/format.h"
#include "profile/plan.h"

typedef struct {
    Function *function;
    bool is_cover;
    Liveness liveness;
} Counting;

static void add_probe(Function *function, BlockId id, uint32_t probe)
{
    Spot spot = first_spot(function_block(function, id));
    Snippet snippet = spot_open(function, id, spot, false);
    MemoryOperand memory = counter_operand(NO_REGISTER);
    memory.displacement = (int32_t)(probe % PROBES_PER_COUNTER);
    snippet_add_reference(&snippet, encode_memory_immediate(IMMEDIATE_STORE_8, memory, 1),
                          REFERENCE_COUNTER, probe / PROBES_PER_COUNTER);
    spot_close(&snippet, id, spot, false);
}

/* The call itself can lead to the probe, so that nothing is left of it once it is bypassed. */
static void add_probe_to_call(Function *function, BlockId id, uint32_t probe)
{
    Block like = *function_block(function, id);
    like.frame = (FrameState){function->has_unwind ? ROW_AT_ENTRY : ROW_UNKNOWN, NO_INDEX, 0};
    BlockId detour = function_add_block(function, &like, END_TAIL_CALL, 0);
    function_block(function, detour)->callee = like.callee;
    function_block(function, detour)->is_detour = true;
    add_probe(function, detour, probe);
    block_last(&like)->reference = REFERENCE_DETOUR;
    block_last(&like)->target = detour;
}

/* A thread that comes in at the block's gate would miss a counter above it. */
static Spot spot_past_gate(const Counting *counting, const Block *block)
{
    uint32_t first = first_spot(block).position;
    for (uint32_t i = first; i < block->instruction_count; i++)
        first = block->instructions[i].transfer == TRANSFER_GATE ? i : first;
    return find_spot_from(&counting->liveness, block, first, FLAGS_THAT_INCREMENT_SETS);
}

static void count_in_block(const Counting *counting, BlockId id, uint32_t counter)
{
    Function *function = counting->function;
    const Block *block = function_block(function, id);
    if (counting->is_cover && block->end == END_CALL && block->callee)
        add_probe_to_call(function, id, counter);
    else if (counting->is_cover)
        add_probe(function, id, counter);
    else
        add_counter(function, id, spot_past_gate(counting, block), counter);
}

static void count_on_edge(const Counting *counting, BlockId from, uint32_t edge, uint32_t counter)
{
    Function *function = counting->function;
    if (counting->is_cover) {
        BlockId id = function_split_edge(function, edge);
        const Block *source = function_block(function, from);
        function_block(function, id)->is_detour =
            (source->end == END_BRANCH || source->end == END_JUMP) && edge == source->first_edge;
        add_probe(function, id, counter);
        return;
    }
    Spot spot =
        spot_on_edge(&counting->liveness, &function->edges.items[edge], FLAGS_THAT_INCREMENT_SETS);
    add_counter(function, function_split_edge(function, edge), spot, counter);
}

/* Coverage must not claim an edge before it is taken, but a dispatch has no place for a probe. */
static bool counts_in_source(const Counting *counting, const ProfileEdge *edge)
{
    const Block *source = function_block(counting->function, edge->from);
    if (counting->is_cover)
        return source->end == END_INDIRECT_JUMP;
    return source->edge_count == 1 && source->end != END_DISPATCH;
}

void count_directly(Function *function, ProfileMode mode, ProfileFunction *description)
{
    Counting counting = {.function = function, .is_cover = mode == PROFILE_COVER};
    if (!counting.is_cover)
        counting.liveness = liveness_compute(function, LIVENESS_SAFE);
    else /* so that the assembler knows where the lines end */
        function_block(function, function->order.items[0])->alignment = CACHE_LINE_BYTES;
    plan_place_directly(description, mode, function->arena);

    for (BlockId id = 0; id < description->blocks.count; id++)
        if (description->blocks.items[id].counter != NO_INDEX)
            count_in_block(&counting, id, description->blocks.items[id].counter);
    for (uint32_t i = 0; i < description->edges.count; i++) {
        const ProfileEdge *edge = &description->edges.items[i];
        if (edge->counter == NO_INDEX)
            continue;
        if (counts_in_source(&counting, edge))
            count_in_block(&counting, edge->from, edge->counter);
        else
            count_on_edge(&counting, edge->from, i, edge->counter);
    }
}
