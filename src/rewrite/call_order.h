/* call_order.h - orders the copies by the calls that are left in them. */
#pragma once

#include "passes/pass.h"

typedef struct {
    uint64_t callee, count;
    uint32_t offset; /* roughly, in the caller's hot part */
} CountedCall;

typedef struct {
    VEC(CountedCall) calls;
    uint64_t entries; /* by the profile, so before any caller took in its head */
    uint32_t size;    /* roughly, of its hot part */
    bool has_head;
} CallSummary;

/* After the last pass. */
CallSummary summarize_calls(const Function *function, Arena *kept);

/* `summaries` go by region number, and so do `functions` and the result. */
IndexVec order_by_calls(const Program *program, const IndexVec *functions,
                        const CallSummary *summaries, Arena *arena);
