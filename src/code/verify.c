#include "code/verify.h"

#include <math.h>

#include "code/reshape.h"

#define ONE_OF(value) (1U << (value))

enum { ANY_EDGES = 0xff, STRAIGHT = ONE_OF(FLOW_NEXT) | ONE_OF(FLOW_SYSTEM) | ONE_OF(FLOW_TRAP) };

static const struct {
    uint16_t flows;      /* of the last instruction; an empty block counts as FLOW_NEXT */
    uint8_t edge_counts; /* a bit for each that is allowed */
} ENDS[] = {
    [END_FALL] = {STRAIGHT, ONE_OF(1)},
    [END_JUMP] = {ONE_OF(FLOW_JUMP), ONE_OF(1)},
    [END_BRANCH] = {ONE_OF(FLOW_BRANCH) | ONE_OF(FLOW_COUNTED_BRANCH), ONE_OF(2)},
    [END_CALL] = {ONE_OF(FLOW_CALL) | ONE_OF(FLOW_INDIRECT_CALL), ONE_OF(0) | ONE_OF(1)},
    [END_INDIRECT_CALL] = {ONE_OF(FLOW_INDIRECT_CALL), ONE_OF(0) | ONE_OF(1)},
    [END_TAIL_CALL] = {ONE_OF(FLOW_JUMP) | ONE_OF(FLOW_NEXT), ONE_OF(0)},
    [END_INDIRECT_TAIL] = {ONE_OF(FLOW_INDIRECT_JUMP) | ONE_OF(FLOW_JUMP), ONE_OF(0)},
    [END_INDIRECT_JUMP] = {ONE_OF(FLOW_INDIRECT_JUMP), ONE_OF(1)},
    [END_DISPATCH] = {ONE_OF(FLOW_NEXT), ANY_EDGES},
    [END_RETURN] = {ONE_OF(FLOW_RETURN), ONE_OF(0)},
    [END_TRAP] = {ONE_OF(FLOW_TRAP) | ONE_OF(FLOW_SYSTEM), ONE_OF(0)},
};

static bool is_frame(const Function *function, FrameState frame)
{
    return frame.row < function->rows.count &&
           (frame.site == NO_INDEX || frame.site < function->sites.count);
}

static const char *check_instructions(const Function *function, const Block *block)
{
    if (!is_frame(function, block->frame))
        return "has no unwind state";
    for (uint32_t i = 0; i < block->instruction_count; i++) {
        const Instruction *instruction = &block->instructions[i];
        if (!is_frame(function, instruction->frame))
            return "has an instruction with no unwind state";
        if (instruction->shape->base == RIP && instruction->reference == REFERENCE_NONE)
            return "has an address that the linker would not mend";
        if (i + 1 < block->instruction_count && !(STRAIGHT & ONE_OF(instruction->shape->flow)) &&
            instruction->reference != REFERENCE_SETTLED)
            return "has a jump or a call before its end";
    }
    uint8_t flow = block->instruction_count ? block_last(block)->shape->flow : FLOW_NEXT;
    return ENDS[block->end].flows & ONE_OF(flow) ? NULL : "does not end as it says";
}

static const char *check_edges(const Function *function, const Block *block, bool *is_owned)
{
    if (!(ENDS[block->end].edge_counts & ONE_OF(MIN(block->edge_count, 7))))
        return "has the wrong number of edges";
    for (uint32_t i = block->first_edge; i < block->first_edge + block->edge_count; i++) {
        if (i >= function->edges.count || is_owned[i])
            return "has an edge that is not its own";
        is_owned[i] = true;
        BlockId to = function->edges.items[i].to;
        if (to >= function->blocks.count || to == BLOCK_ENTRY)
            return "has an edge to no block, or to the entry";
        if ((function_block(function, to)->end == END_DISPATCH) !=
            (block->end == END_INDIRECT_JUMP))
            return "mixes up a dispatch and another block";
    }
    return NULL;
}

static bool is_all_in_order(const Function *function)
{
    bool *is_placed = arena_array(function->arena, bool, function->blocks.count);
    VEC_EACH (id, &function->order) {
        if (*id >= function->blocks.count || is_placed[*id])
            return false;
        is_placed[*id] = true;
    }
    return function->order.count == function->blocks.count && function->cold_start > 0 &&
           function->cold_start <= function->order.count && function->order.items[0] == BLOCK_ENTRY;
}

static bool tables_fit_dispatches(const Function *function)
{
    VEC_EACH (dispatch, &function->dispatches) {
        const Block *block = function_block(function, dispatch->block);
        if (block->end != END_DISPATCH)
            return false;
        if (dispatch->table != NO_INDEX)
            VEC_EACH (entry, &function->tables.items[dispatch->table].entries)
                if (entry->edge != NO_INDEX && entry->edge - block->first_edge >= block->edge_count)
                    return false;
    }
    return true;
}

const char *find_graph_fault(const Function *function)
{
    bool *is_owned = arena_array(function->arena, bool, function->edges.count);
    for (BlockId id = 0; id < function->blocks.count; id++) {
        const Block *block = function_block(function, id);
        const char *fault = check_instructions(function, block);
        fault = fault ? fault : check_edges(function, block, is_owned);
        if (fault)
            return arena_printf(function->arena, "block %u %s", id, fault);
    }
    if (!is_all_in_order(function))
        return "the order does not start at the entry and hold each block once";
    return tables_fit_dispatches(function) ? NULL : "a table leads along another block's edge";
}

double count_misfit(const Function *function)
{
    double *arrivals = arena_array(function->arena, double, function->blocks.count), misfit = 0;
    VEC_EACH (block, &function->blocks) {
        double departures = 0;
        EACH_SUCCESSOR (edge, function, block) {
            arrivals[edge->to] += (double)edge->count;
            departures += (double)edge->count;
        }
        misfit += block->edge_count ? fabs(departures - (double)block->count) : 0;
    }
    for (BlockId id = BLOCK_ENTRY + 1; id < function->blocks.count; id++)
        misfit += fabs(arrivals[id] - (double)function_block(function, id)->count);
    return misfit;
}
