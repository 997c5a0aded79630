/* tallies.h - the sums of each probe, over all threads and processes. */
#pragma once

#include "base/map.h"
#include "probe/probe.h"

typedef struct Accumulator Accumulator;

typedef struct {
    bool is_measured, is_context;
    uint32_t number;
    uint64_t count, finished, cut_short, rounds;
    Accumulator *values; /* one for each metric, from the first value on */
    uint64_t *waiting;   /* durations, which are cheaper to add many at a time */
    uint32_t waiting_count;
    Probe probe;
} Tally;

typedef struct {
    const Selectors *selectors;
    Metrics metrics;
    uint32_t reading_count;
    uint64_t failed_readings[MAX_METRICS];
    EventSink sink;
    uint64_t origin; /* a reading of wall time */
    double wall_scale;
    VEC(Tally *) items;
    IndexMap by_identity;
    Arena arena;
} Tallies;

/* Where and how something was seen. */
typedef struct {
    int pid, tid;
    bool is_nested;
} Occasion;

Tally *tallies_add(Tallies *tallies, Probe *probe);

static inline Tally *tally_of(Tallies *tallies, Probe *probe)
{
    uint32_t index = probe->tally - 1;
    return index < tallies->items.count ? tallies->items.items[index] : tallies_add(tallies, probe);
}

/* Each takes a record's readings. Only a trace shows more of an unfinished one than its count. */
void tally_interval(Tallies *tallies, Tally *tally, const uint64_t *start, const uint64_t *end,
                    const Occasion *occasion);
void tally_unfinished(const Tallies *tallies, const Tally *tally, uint64_t start,
                      uint64_t last_seen, const Occasion *occasion);
void tally_point(Tallies *tallies, Tally *tally, const uint64_t *readings, double value,
                 const Occasion *occasion);

typedef struct {
    Tally *tally;
    uint64_t ticks;
} Duration;

/* Counts whole intervals, where there is one reading and no sink. */
void tally_durations(Tallies *tallies, const Duration *durations, size_t count);

/* In a callback. */
ProbeResult tallies_read(Tallies *tallies, Arena *arena);
