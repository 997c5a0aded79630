/* sample_collector.h - turns events into a profile: finds each address's module and function, and
 * unwinds the stack. What it learns of an address is kept for the next sample there. */
#pragma once

#include "base/patterns.h"
#include "live/sample_files.h"
#include "live/sample_spaces.h"
#include "live/sample_tally.h"

/* An address in a mapped file. */
typedef struct {
    uint32_t spot; /* NO_INDEX if it is in no module of the profile */
    bool is_wanted;
    FrameStep step;
} Site;

/* Ready once the patterns and `files.notify` are set and the rest is zero. */
typedef struct {
    Patterns modules, functions;
    SampledFiles files;
    Spaces spaces;
    SampleTally tally;
    VEC(Site) sites;
    IndexMap site_indexes;
    uint64_t lost;
    Arena arena, scratch;
} Collector;

void collector_take(Collector *collector, const Event *event);
void collector_free(Collector *collector);
