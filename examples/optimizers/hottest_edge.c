/* A complete optimizer. From each hot entry and loop header it follows the hottest edge, until the
 * path becomes unlikely, closes a loop or grows too long.
 *
 *     hone run --tool hottest_edge.c -- ./app */
#include <hone/hone.h>

enum { HOT_RUNS = 50, MAX_INSTRUCTIONS = 200 };
static const double LEAST_PROBABILITY = 0.4;

static const hone_edge *hottest_edge(const hone_block *block)
{
    const hone_edge *best = NULL, *edge;
    for (size_t i = 0; (edge = hone_block_edge_out(block, i)); i++)
        if (hone_edge_runs(edge) > (best ? hone_edge_runs(best) : 0))
            best = edge;
    return best;
}

static void make_trace(hone_block *block)
{
    hone_hot_trace *trace = hone_trace_start(block);
    if (!trace)
        return;
    double probability = 1;
    const hone_edge *edge;
    while (block && (edge = hottest_edge(block)) && !hone_trace_is_closed(trace) &&
           hone_trace_instruction_count(trace) < MAX_INSTRUCTIONS) {
        probability *= (double)hone_edge_runs(edge) / (double)hone_block_runs(block);
        if (probability < LEAST_PROBABILITY)
            break;
        block = hone_trace_add_edge(trace, edge); /* NULL if hone refuses the edge */
    }
    hone_generate(trace, NULL);
}

HONE_TOOL("hottest-edge", "optimizes traces that follow the hottest edges")
{
    hone_start_optimizer(HONE_GENERATOR);
    hone_on_threshold(HOT_RUNS, make_trace);
}
