/* traces.h - tail duplication. Where hot flow jumps into blocks that others reach too, it can have
 * copies of its own along its likeliest way, and fall into those. */
#pragma once

#include "passes/pass.h"

typedef struct {
    bool (*may_start)(PassRun *run, uint32_t edge);
    bool (*may_end)(const Block *last);
    uint32_t max_bytes;
    double saving_per_byte; /* taken jumps, in a million instructions */
} TracePolicy;

/* It asks where traces may start before it changes anything. */
void copy_traces(PassRun *run, const TracePolicy *policy);
