#include "rewrite/call_order.h"

#include "flow/function_order.h"
#include "profile/counts.h"

static void add_calls(CallSummary *summary, const Block *block, Arena *kept)
{
    uint64_t all = 0;
    if (block->callee)
        vec_push(kept, &summary->calls, (CountedCall){block->callee, block->count, summary->size});
    for (uint32_t i = 0; i < block->target_count; i++)
        all = count_sum(all, block->targets[i].count);
    for (uint32_t i = 0; i < block->target_count; i++)
        vec_push(kept, &summary->calls,
                 (CountedCall){block->targets[i].target,
                               scaled_count(block->count, block->targets[i].count, all),
                               summary->size});
}

CallSummary summarize_calls(const Function *function, Arena *kept)
{
    CallSummary summary = {.entries = function_block(function, BLOCK_ENTRY)->count};
    for (uint32_t i = 0; i < function->order.count; i++) {
        const Block *block = function_block(function, function->order.items[i]);
        if (i < function->cold_start)
            summary.size +=
                block_copied_size(function, block) + (block->end == END_BRANCH) * JUMP_BYTES;
        if (block->count)
            add_calls(&summary, block, function->arena);
    }
    vec_keep(kept, &summary.calls);
    return summary;
}

IndexVec order_by_calls(const Program *program, const IndexVec *functions,
                        const CallSummary *summaries, Arena *arena)
{
    uint32_t count = functions->count, *node_of = arena_indexes(arena, program->regions.count);
    uint32_t *sizes = arena_array(arena, uint32_t, count);
    uint64_t *heat = arena_array(arena, uint64_t, count);
    VEC(GraphEdge) edges = {0};
    AddressVec counts = {0};
    IndexVec offsets = {0};
    for (uint32_t node = 0; node < count; node++)
        node_of[functions->items[node]] = node;
    for (uint32_t node = 0; node < count; node++)
        VEC_EACH (call, &summaries[functions->items[node]].calls) {
            const Region *entry = call->count ? program_entry_at(program, call->callee) : NULL;
            uint32_t callee = entry ? node_of[region_number(program, entry)] : NO_INDEX;
            if (callee == NO_INDEX || callee == node)
                continue;
            vec_push(arena, &edges, (GraphEdge){node, callee});
            vec_push(arena, &counts, call->count);
            vec_push(arena, &offsets, call->offset);
            heat[callee] = count_sum(heat[callee], call->count);
        }
    /* A sparse profile can miss a function's entry and yet see the calls that lead there. */
    for (uint32_t node = 0; node < count; node++) {
        const CallSummary *summary = &summaries[functions->items[node]];
        sizes[node] = summary->size;
        heat[node] = MAX(heat[node], summary->has_head ? 1 : summary->entries);
    }
    WeightedGraph graph = {{count, edges.count, edges.items}, sizes, heat, counts.items};
    uint32_t *order = order_functions(graph, offsets.items, arena);
    for (uint32_t i = 0; i < count; i++)
        order[i] = functions->items[order[i]];
    return (IndexVec){order, count, count};
}
