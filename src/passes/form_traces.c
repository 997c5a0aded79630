/* form_traces.c - the three uses of tail duplication. */
#include "passes/traces.h"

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
        copy_traces(run, &(TracePolicy){is_any_edge, dispatches, 96, knob("DISPATCH", 0.2)});
}

static void rotate_loops(PassRun *run)
{
    copy_traces(run, &(TracePolicy){enters_loop_head, tests_for_exit, 48, knob("ROTATE", 1)});
}

static void form_traces(PassRun *run)
{
    copy_traces(run, &(TracePolicy){is_any_edge, does_not_dispatch, 96, knob("TRACE", 1)});
}

const Pass COPY_DISPATCH = {"copy-dispatch", "gives an interpreter's handlers their own dispatch",
                            0, 0, copy_dispatch};
const Pass ROTATE_LOOPS = {"rotate-loops", "copies a loop's first test, to test at the bottom",
                           LOOPS, 0, rotate_loops};
const Pass FORM_TRACES = {
    "form-traces", "gives a hot path its own copy of the blocks that it joins", 0, 0, form_traces};
