/* A next-executing-tail selector. Once a head is hot, such a selector takes whatever runs next as
 * the trace, through calls and up to a backward branch, and the hot side exits become heads in
 * turn.
 *
 * hone does not stop a thread to watch its next steps. The tail is drawn from the path counts
 * instead, each path with the chance that it would have been the next to run.
 *
 *     hone run --tool next_tail.c -- ./app */
#include <hone/hone.h>
#include <stdlib.h>

enum { HOT_RUNS = 50, MAX_INSTRUCTIONS = 400, MAX_PATHS = 256 };

/* The place of a block on one of its function's paths. */
typedef struct {
    size_t path, index;
} Cursor;

/* A function's heads, in the order in which they were found. */
typedef struct {
    const hone_function *function;
    hone_block **blocks;
    size_t count;
} Heads;

static Cursor draw_path(const hone_block *block)
{
    const hone_function *function = hone_block_function(block);
    const hone_block *step;
    Cursor drawn = {SIZE_MAX, 0};
    uint64_t all = 0, runs;
    for (size_t path = 0; path < MAX_PATHS && (runs = hone_path_runs(function, path)); path++)
        for (size_t i = 0; (step = hone_path_block(function, path, i)); i++)
            if (step == block && drand48() * (double)(all += runs) < (double)runs)
                drawn = (Cursor){path, i};
    return drawn;
}

/* The edge to the path's next block. Paths end at most calls, and another is drawn after those. */
static const hone_edge *next_edge(const hone_block *block, Cursor *cursor)
{
    const hone_block *next =
        hone_path_block(hone_block_function(block), cursor->path, ++cursor->index);
    const hone_edge *edge;
    for (size_t i = 0; (edge = hone_block_edge_out(block, i)); i++) {
        if (next && hone_edge_to(edge) == next)
            return edge;
        if (!next && hone_edge_kind_of(edge) == HONE_EDGE_AFTER_CALL && hone_edge_to(edge)) {
            *cursor = draw_path(hone_edge_to(edge));
            return edge;
        }
    }
    return NULL;
}

static void add_head(Heads *heads, hone_block *block)
{
    for (size_t i = 0; i < heads->count; i++)
        if (heads->blocks[i] == block)
            return;
    if (block && hone_block_function(block) == heads->function &&
        hone_block_runs(block) >= HOT_RUNS)
        heads->blocks[heads->count++] = block;
}

/* Adds what runs after the block, in its function. Says whether that ends with a return. */
static bool add_tail(hone_hot_trace *trace, const hone_block *block, Heads *heads)
{
    for (Cursor cursor = draw_path(block); block && !hone_trace_is_closed(trace);) {
        hone_flow flow = hone_instruction_flow(hone_block_last(block));
        bool is_full = hone_trace_instruction_count(trace) >= MAX_INSTRUCTIONS;
        const hone_edge *edge = is_full ? NULL : next_edge(block, &cursor), *other;
        for (size_t i = 0; (other = hone_block_edge_out(block, i)); i++)
            if (other != edge && hone_edge_runs(other) >= HOT_RUNS)
                add_head(heads, hone_edge_to(other));
        if (!edge)
            return flow == HONE_FLOW_RETURN;
        const hone_block *callee = flow == HONE_FLOW_CALL ? hone_trace_follow_call(trace) : NULL;
        if (!callee)
            block = hone_trace_add_edge(trace, edge);
        else
            block = add_tail(trace, callee, heads) ? hone_trace_follow_return(trace) : NULL;
        if (!block)
            add_head(heads, hone_edge_to(edge));
    }
    return false;
}

static void select_traces(const hone_function *function)
{
    Heads heads = {function, calloc(hone_function_block_count(function), sizeof(hone_block *)), 0};
    const hone_loop *loop;
    if (!heads.blocks)
        hone_fail("out of memory");
    add_head(&heads, hone_function_block(function, 0));
    for (size_t i = 0; (loop = hone_function_loop(function, i)); i++)
        add_head(&heads, hone_loop_header(loop));
    srand48((long)hone_function_address(function)); /* The same counts give the same traces. */
    for (size_t i = 0; i < heads.count; i++) {
        hone_hot_trace *trace = hone_trace_start(heads.blocks[i]);
        if (!trace)
            continue;
        add_tail(trace, heads.blocks[i], &heads);
        hone_generate(trace, NULL);
    }
    free(heads.blocks);
}

static void visit_hot_functions(hone_module *module)
{
    hone_hot_function hot;
    for (size_t i = 0; (hot = hone_module_hot_function(module, i)).instructions >= HOT_RUNS; i++) {
        const hone_function *function = hone_fetch_function(module, hot.address);
        if (function)
            select_traces(function);
    }
}

HONE_TOOL("next-tail", "optimizes the tails that run after hot heads")
{
    hone_start_optimizer(HONE_GENERATOR);
    hone_count_paths();
    hone_on_counts(visit_hot_functions);
}
