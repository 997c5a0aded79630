/* A generator that takes random steps, hot or not, and asks for random passes. */
#include <hone/hone.h>
#include <stdlib.h>

enum { MAX_STEPS = 24, FLUSH_RARITY = 4, WHOLE_RARITY = 8 };

static const char *const PASSES[] = {NULL, "none", "all", "paths,values", "calls,frames,layout"};

static size_t pick(size_t count)
{
    return (size_t)random() % count;
}

static const char *random_passes(void)
{
    return PASSES[pick(sizeof PASSES / sizeof *PASSES)];
}

/* Mostly one that has run, so that the traces do too. */
static const hone_edge *random_edge(const hone_block *block)
{
    const hone_edge *picked = NULL, *edge;
    uint64_t all = 0;
    for (size_t i = 0; (edge = hone_block_edge_out(block, i)); i++) {
        uint64_t weight = hone_edge_runs(edge) + hone_block_runs(block) / MAX_STEPS + 1;
        picked = pick(all += weight) < weight ? edge : picked;
    }
    return picked;
}

static void wander(hone_block *block)
{
    hone_hot_trace *trace = hone_trace_start(block);
    if (!trace)
        return;
    for (size_t steps = pick(MAX_STEPS); block && steps > 0; steps--) {
        const hone_edge *edge = random_edge(block);
        block = hone_trace_follow_return(trace);
        if (!block && pick(2))
            block = hone_trace_follow_call(trace);
        if (!block && edge)
            block = hone_trace_add_edge(trace, edge);
    }
    hone_generate(trace, random_passes());
}

static void start_from(hone_block *head)
{
    const hone_function *function = hone_block_function(head);
    wander(head);
    wander(hone_function_block(function, pick(hone_function_block_count(function))));
    if (pick(WHOLE_RARITY) == 0)
        hone_generate_function(hone_function_module(function), hone_function_address(function),
                               random_passes());
}

static void start_afresh(hone_module *module)
{
    if (!hone_module_is_library(module) && pick(FLUSH_RARITY) == 0)
        hone_flush();
}

static void patch(hone_code *code)
{
    hone_patch(code);
}

HONE_TOOL("random-traces", "optimizes random traces")
{
    srandom((unsigned)hone_option_number("seed", 1, "of the choices"));
    hone_start_optimizer(HONE_GENERATOR | HONE_CACHE_MANAGER);
    hone_on_counts(start_afresh);
    hone_on_threshold(1, start_from);
    hone_on_code(patch);
}
