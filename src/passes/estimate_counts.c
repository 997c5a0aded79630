#include "flow/frequency.h"
#include "passes/passes.h"

static uint64_t count_for(double frequency)
{
    const double calls = 1 << 16, most = (double)((uint64_t)1 << 60);
    return (uint64_t)MIN(frequency * calls, most);
}

void estimate_counts(Function *function)
{
    bool *unlikely = arena_array(function->arena, bool, function->blocks.count);
    for (uint32_t i = 0; i < function->order.count; i++) {
        BlockId id = function->order.items[i];
        unlikely[id] = i >= function->cold_start || function_block(function, id)->resume;
    }
    Frequencies frequencies =
        estimate_frequencies(function_graph(function), unlikely, function->arena);
    for (BlockId id = 0; id < function->blocks.count; id++)
        function_block(function, id)->count = count_for(frequencies.nodes[id]);
    for (uint32_t i = 0; i < function->edges.count; i++)
        function->edges.items[i].count = count_for(frequencies.edges[i]);
}
