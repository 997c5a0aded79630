/* sample_events.h - the perf events. The kernel lets new threads and children inherit an event only
 * if it is bound to a processor, so each followed thread has one on each processor. */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "base/vec.h"
#include "live/sample_rings.h"

/* The best comes first. */
typedef enum { SOURCE_BRANCH_RECORDS, SOURCE_CYCLES, SOURCE_TIMER } SampleSource;

typedef struct {
    uint32_t frequency;
    SampleSource source; /* settled by the first thread */
    VEC(Ring) rings;
    VEC(int) descriptors;
    uint32_t running_count; /* of descriptors with a thread or an heir that still runs */
    int poller;             /* readable when a ring is filling up or an event has ended */
    Arena arena;
} PerfEvents;

void events_init(PerfEvents *events, uint32_t frequency);
void events_free(PerfEvents *events);

/* After a failure, errno is ESRCH if the thread has ended. */
bool events_follow(PerfEvents *events, pid_t thread, bool at_exec, Error *err);

/* Brings `running_count` up to date. */
void events_notice_ends(PerfEvents *events);

/* The rings keep what they hold. */
void events_stop(PerfEvents *events);
