/* form_traces.c - the three uses of tail duplication. */
#include "passes/traces.h"

enum { MAX_TRACE_BYTES = 96, MAX_TEST_BYTES = 48 };

/* A dispatch of its own is also predicted better, so it has to save fewer jumps. */
static const double SAVING_PER_BYTE = 1, DISPATCH_SAVING_PER_BYTE = 0.2;

static bool enters_loop_head(PassRun *run, uint32_t edge)
{
    pass_provide(run, LOOPS);
    return run->loops.nodes[run->function->edges.items[edge].to].is_header;
}

static bool is_any_edge(PassRun *run, uint32_t edge)
{
    (void)run, (void)edge;
    return true;
}

static bool dispatches(const Block *last)
{
    return last->end == END_INDIRECT_JUMP;
}

static bool does_not_dispatch(const Block *last)
{
    return !dispatches(last);
}

static bool tests_for_exit(const Block *last)
{
    return last->end == END_BRANCH;
}

static void copy_dispatch(PassRun *run)
{
    if (run->function->dispatches.count)
        copy_traces(run, &(TracePolicy){is_any_edge, dispatches, MAX_TRACE_BYTES,
                                        DISPATCH_SAVING_PER_BYTE});
}

static void rotate_loops(PassRun *run)
{
    copy_traces(run,
                &(TracePolicy){enters_loop_head, tests_for_exit, MAX_TEST_BYTES, SAVING_PER_BYTE});
}

static void form_traces(PassRun *run)
{
    copy_traces(run,
                &(TracePolicy){is_any_edge, does_not_dispatch, MAX_TRACE_BYTES, SAVING_PER_BYTE});
}

const Pass COPY_DISPATCH = {"copy-dispatch", "gives an interpreter's handlers their own dispatch",
                            0, 0, copy_dispatch};
const Pass ROTATE_LOOPS = {"rotate-loops", "copies a loop's first test, to test at the bottom",
                           LOOPS, 0, rotate_loops};
const Pass FORM_TRACES = {
    "form-traces", "gives a hot path its own copy of the blocks that it joins", 0, 0, form_traces};
