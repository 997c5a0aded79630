/* sample_collector.h - turns events into a profile: finds each address's module and function, and
 * unwinds the stack. What it learns of an address is kept for the next sample there. */
#pragma once

#include "base/patterns.h"
#include "live/sample_files.h"
#include "live/sample_spaces.h"
#include "live/sample_tally.h"

enum { MAX_STACK_DEPTH = 256, MAX_RUN_BYTES = 1 << 16 };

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

/* The steps of collector_take, for samples that another profiler took. */

/* An address of a process, in its file. */
typedef struct {
    SampledFile *file; /* NULL if there is none */
    uint32_t file_number;
    uint64_t address;
    bool is_code;
} Location;

/* `file` is a number from `files`. The location has no file unless that has code there. */
Location collector_locate_offset(Collector *collector, uint32_t file, uint64_t offset);

/* NO_INDEX in no module. The location is an instruction's start, or else lies within a call. */
uint32_t collector_spot(Collector *collector, Location location, bool is_start);

void collector_add_branch(Collector *collector, Location from, Location to, uint64_t count);

/* Code that ran straight from `start` to the instruction at `last`. */
void collector_add_run(Collector *collector, Location start, Location last, uint64_t count);
