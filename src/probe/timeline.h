/* timeline.h - pairs up one thread's records.
 *
 * Calls, loops and lines go by their frames. A record from further up the stack shows that the
 * intervals below it are not running. They may have been abandoned, or their coroutine suspended,
 * so they are set aside in case their end still comes. Sites go by name, as their begin and end
 * need not share a function. An end that finds no start is ignored. */
#pragma once

#include "probe/tallies.h"

enum { MAX_DEPTH = 1 << 20 }; /* twice what a stack of 8 MB can hold */

typedef struct {
    uint64_t frame;
    Tally *tally; /* NULL once it is over, where it cannot be removed yet */
    union {
        uint32_t caller;   /* of one that is in a tail call */
        uint32_t namesake; /* of a site's: the one before it with its name, or NO_INDEX */
    };
    bool is_counted; /* or else it is there to be matched, or as a context */
    bool is_in_tail;
    bool is_apart; /* it has been set aside */
    bool ends_here;
    uint64_t readings[]; /* at the start; and then at the tail call, or when it was set aside */
} Interval;

typedef struct {
    uint8_t *bytes;
    uint32_t count, capacity;
} Intervals;

typedef struct {
    Tallies *tallies;
    size_t interval_bytes;
    Intervals stack, aside, sites;
    IndexMap aside_numbers; /* by probe and frame */
    IndexMap latest_sites;  /* by a hash of the name: one more than the number, or 0 */
    uint32_t contexts;      /* how many are open */
    uint64_t last_seen;     /* a reading of wall time; exact only for a trace */
    Occasion occasion;
    bool names_changed;
    Arena aside_arena, sites_arena;
} Timeline;

void timeline_open(Timeline *timeline, Tallies *tallies, int pid, int tid);
/* The program can write over the records, even meanwhile. */
void timeline_take(Timeline *timeline, const void *records, size_t count);

/* The child of a fork is inside its parent's intervals, but does not count them. */
void timeline_inherit(Timeline *child, const Timeline *parent);

/* What is still open stays unfinished. */
void timeline_close(Timeline *timeline);

/* ---- For its own files ---- */

static inline Interval *interval_at(const Timeline *timeline, const Intervals *list, uint32_t index)
{
    return (Interval *)(list->bytes + index * timeline->interval_bytes);
}

static inline Interval *last_interval(const Timeline *timeline, const Intervals *list)
{
    return interval_at(timeline, list, list->count - 1);
}

static inline bool is_in_context(const Timeline *timeline)
{
    return timeline->contexts || !timeline->tallies->selectors->contexts;
}

static inline bool timeline_counts(const Timeline *timeline, const Tally *tally)
{
    return tally->is_measured && is_in_context(timeline);
}

void intervals_grow(const Timeline *timeline, Intervals *list);

static inline Interval *append_interval(const Timeline *timeline, Intervals *list)
{
    if (list->count == list->capacity)
        intervals_grow(timeline, list);
    return interval_at(timeline, list, list->count++);
}

static inline Interval *start_interval(Timeline *timeline, Intervals *list, Tally *tally,
                                       const Record *record)
{
    Interval *interval = append_interval(timeline, list);
    *interval = (Interval){
        .frame = record->frame, .tally = tally, .is_counted = timeline_counts(timeline, tally)};
    interval->readings[0] = record->readings[0];
    for (uint32_t i = 1; i < timeline->tallies->reading_count; i++)
        interval->readings[i] = record->readings[i];
    tally->count += interval->is_counted;
    timeline->contexts += tally->is_context;
    return interval;
}

/* With no `end`, it stays unfinished. The caller removes it from its list. */
void end_interval(Timeline *timeline, const Interval *interval, const uint64_t *end);

/* Lets take_plain_calls take a call's, a leave's or an exit's records from now on. */
void learn_plain_cue(const Cue *cue, Tally *tally);

/* Takes as many of the first records as it can, and returns how many. */
size_t take_plain_calls(Timeline *timeline, const void *records, size_t count);

void begin_site(Timeline *timeline, Tally *tally, const Cue *cue, const Record *record);
void end_site(Timeline *timeline, const Cue *cue, const Record *record);

/* Those that cannot end any more, as their function has been left. */
void abandon_sites_below(Timeline *timeline, uint64_t frame);
void abandon_last_site(Timeline *timeline);
void inherit_sites(Timeline *child, const Timeline *parent);
