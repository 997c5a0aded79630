/* timeline_sites.c - an end closes its thread's latest open interval of the same name. */
#include <string.h>

#include "probe/timeline.h"

enum { MAX_OPEN_SITES = 1 << 18, MAX_ABANDONED = 1 << 12 };

static Interval *site_at(const Timeline *timeline, uint32_t number)
{
    return interval_at(timeline, &timeline->sites, number);
}

/* A site's interval has no use for later readings. */
static uint64_t *name_hash_of(const Timeline *timeline, Interval *interval)
{
    return &interval->readings[timeline->tallies->reading_count];
}

static uint32_t latest_named(const Timeline *timeline, uint64_t name_hash)
{
    uint32_t found = map_get(&timeline->latest_sites, name_hash);
    return found == NO_INDEX ? NO_INDEX : found - 1;
}

static void set_latest(Timeline *timeline, uint64_t name_hash, uint32_t number)
{
    map_put(&timeline->sites_arena, &timeline->latest_sites, name_hash, number + 1);
}

/* It is the latest of its name. */
static void close_site(Timeline *timeline, uint32_t number, const uint64_t *end)
{
    Interval *interval = site_at(timeline, number);
    set_latest(timeline, *name_hash_of(timeline, interval), interval->namesake);
    end_interval(timeline, interval, end);
    interval->tally = NULL;
    while (timeline->sites.count && !last_interval(timeline, &timeline->sites)->tally)
        timeline->sites.count--;
}

void abandon_last_site(Timeline *timeline)
{
    close_site(timeline, timeline->sites.count - 1, NULL);
}

static void list_site(Timeline *timeline, Interval *interval, uint64_t name_hash)
{
    *name_hash_of(timeline, interval) = name_hash;
    interval->namesake = latest_named(timeline, name_hash);
    set_latest(timeline, name_hash, timeline->sites.count - 1);
}

static void copy_open_sites(Timeline *to, const Timeline *from, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++) {
        if (!site_at(from, i)->tally)
            continue;
        Interval *copy = append_interval(to, &to->sites);
        memmove(copy, site_at(from, i), to->interval_bytes);
        list_site(to, copy, *name_hash_of(to, copy));
    }
}

/* Intervals that overlap leave gaps, and begins with no end pile up. The outermost are kept. */
static void make_room(Timeline *timeline)
{
    uint32_t count = timeline->sites.count;
    timeline->sites.count = 0;
    timeline->latest_sites = (IndexMap){0};
    arena_reset(&timeline->sites_arena);
    copy_open_sites(timeline, timeline, count);
    while (timeline->sites.count > MAX_OPEN_SITES / 2)
        abandon_last_site(timeline);
}

void begin_site(Timeline *timeline, Tally *tally, const Cue *cue, const Record *record)
{
    if (timeline->sites.count == MAX_OPEN_SITES)
        make_room(timeline);
    Interval *interval = start_interval(timeline, &timeline->sites, tally, record);
    interval->ends_here = cue->ends_here;
    list_site(timeline, interval, cue->name_hash);
}

static bool was_left(const Interval *interval, uint64_t frame)
{
    return interval->ends_here && interval->frame < frame;
}

/* After a longjmp out of a recursion, the latest are of frames that are gone. */
static uint32_t start_for_end(const Timeline *timeline, uint32_t latest, uint64_t frame)
{
    uint32_t number = latest;
    for (int i = 0; i < MAX_ABANDONED && number != NO_INDEX; i++) {
        const Interval *interval = site_at(timeline, number);
        if (!was_left(interval, frame))
            return interval->frame == frame ? number : latest;
        number = interval->namesake;
    }
    return latest;
}

void end_site(Timeline *timeline, const Cue *cue, const Record *record)
{
    uint64_t name_hash = cue->name_hash;
    if (cue->role == CUE_KEYED_END) {
        uint32_t key = (uint32_t)record->value;
        uint32_t found = count_below(cue->keys, cue->key_count, sizeof *cue->keys, key);
        if (found == cue->key_count || cue->keys[found].key != key)
            return;
        name_hash = cue->keys[found].name_hash;
    }
    uint32_t latest = latest_named(timeline, name_hash);
    if (latest == NO_INDEX)
        return;
    uint32_t start = start_for_end(timeline, latest, record->frame);
    for (; latest != start; latest = latest_named(timeline, name_hash))
        close_site(timeline, latest, NULL);
    close_site(timeline, start, record->readings);
}

void abandon_sites_below(Timeline *timeline, uint64_t frame)
{
    while (timeline->sites.count && was_left(last_interval(timeline, &timeline->sites), frame))
        abandon_last_site(timeline);
}

void inherit_sites(Timeline *child, const Timeline *parent)
{
    copy_open_sites(child, parent, parent->sites.count);
    for (uint32_t i = 0; i < child->sites.count; i++)
        site_at(child, i)->is_counted = false;
}
