#include "probe/timeline.h"

#include <math.h>
#include <string.h>

#include "host/server.h"

enum {
    MAX_ASIDE = 1 << 16,
    MAX_TAIL_CALLS = 1 << 12, /* in a row; they take no stack, so nothing else limits them */
    MAX_SEARCH = 1 << 8,
};

void intervals_grow(const Timeline *timeline, Intervals *list)
{
    list->capacity = 2 * list->capacity + 16;
    list->bytes = heap_resize(list->bytes, list->capacity, timeline->interval_bytes);
}

static uint64_t *later_readings(const Timeline *timeline, Interval *interval)
{
    return interval->readings + timeline->tallies->reading_count;
}

static bool last_began_after(const Timeline *timeline, const Intervals *list, const Interval *other)
{
    return list->count && last_interval(timeline, list)->readings[0] > other->readings[0];
}

static const Occasion *occasion_of(Timeline *timeline, const Interval *interval, uint64_t end)
{
    if (timeline->tallies->sink.event)
        timeline->occasion.is_nested = !interval->is_apart && end >= timeline->last_seen &&
                                       !last_began_after(timeline, &timeline->stack, interval) &&
                                       !last_began_after(timeline, &timeline->sites, interval);
    return &timeline->occasion;
}

void end_interval(Timeline *timeline, const Interval *interval, const uint64_t *end)
{
    timeline->contexts -= interval->tally->is_context;
    if (interval->is_counted && end)
        tally_interval(timeline->tallies, interval->tally, interval->readings, end,
                       occasion_of(timeline, interval, end[0]));
    else if (interval->is_counted)
        tally_unfinished(timeline->tallies, interval->tally, interval->readings[0],
                         timeline->last_seen, occasion_of(timeline, interval, timeline->last_seen));
}

/* ---- The stack ---- */

static Interval *top_of(const Timeline *timeline)
{
    return last_interval(timeline, &timeline->stack);
}

static bool top_is_below(const Timeline *timeline, uint64_t frame)
{
    return timeline->stack.count && top_of(timeline)->frame < frame;
}

static bool top_is_at(const Timeline *timeline, uint64_t frame)
{
    return timeline->stack.count && top_of(timeline)->frame == frame;
}

static void remove_interval(Timeline *timeline, Interval *interval)
{
    size_t rest = (size_t)((uint8_t *)top_of(timeline) - (uint8_t *)interval);
    if (rest)
        memmove(interval, (uint8_t *)interval + timeline->interval_bytes, rest);
    timeline->stack.count--;
}

static void finish(Timeline *timeline, Interval *interval, const uint64_t *end)
{
    end_interval(timeline, interval, end);
    remove_interval(timeline, interval);
}

static void cut_short(Timeline *timeline, Interval *interval)
{
    interval->tally->cut_short += interval->is_counted;
    finish(timeline, interval, later_readings(timeline, interval));
}

/* Of the latest intervals of one frame, or NULL. */
static Interval *find_in_frame(const Timeline *timeline, const Tally *tally, uint64_t frame)
{
    const Intervals *stack = &timeline->stack;
    for (uint32_t i = stack->count; i-- > 0 && stack->count - i < MAX_SEARCH;) {
        Interval *interval = interval_at(timeline, stack, i);
        if (interval->frame != frame)
            break;
        if (interval->tally == tally)
            return interval;
    }
    return NULL;
}

/* ---- Intervals that are set aside ---- */

static uint64_t aside_key(const Tally *tally, uint64_t frame)
{
    return frame ^ (uint64_t)tally->number * 0x9e3779b97f4a7c15;
}

static void give_up(Timeline *timeline, Interval *interval)
{
    timeline->occasion.is_nested = false;
    if (interval->tally && interval->is_counted)
        tally_unfinished(timeline->tallies, interval->tally, interval->readings[0],
                         later_readings(timeline, interval)[0], &timeline->occasion);
}

static void give_up_all(Timeline *timeline)
{
    for (uint32_t i = 0; i < timeline->aside.count; i++)
        give_up(timeline, interval_at(timeline, &timeline->aside, i));
    timeline->aside.count = 0;
    timeline->aside_numbers = (IndexMap){0};
    arena_free(&timeline->aside_arena);
}

static Interval *place_aside(Timeline *timeline, uint64_t key)
{
    uint32_t known = map_get(&timeline->aside_numbers, key);
    if (known != NO_INDEX) {
        give_up(timeline, interval_at(timeline, &timeline->aside, known));
        return interval_at(timeline, &timeline->aside, known);
    }
    if (timeline->aside.count == MAX_ASIDE)
        give_up_all(timeline);
    map_put(&timeline->aside_arena, &timeline->aside_numbers, key, timeline->aside.count);
    return append_interval(timeline, &timeline->aside);
}

/* One whose tail call has returned unseen gets no other end. */
static void set_top_aside(Timeline *timeline)
{
    Interval *top = top_of(timeline);
    if (top->is_in_tail) {
        cut_short(timeline, top);
        return;
    }
    top->is_apart = true;
    later_readings(timeline, top)[0] = timeline->last_seen;
    memcpy(place_aside(timeline, aside_key(top->tally, top->frame)), top, timeline->interval_bytes);
    timeline->contexts -= top->tally->is_context;
    timeline->stack.count--;
}

static Interval *take_back(Timeline *timeline, const Tally *tally, uint64_t frame)
{
    uint32_t number = map_get(&timeline->aside_numbers, aside_key(tally, frame));
    Interval *aside = number == NO_INDEX ? NULL : interval_at(timeline, &timeline->aside, number);
    if (!aside || aside->tally != tally || aside->frame != frame)
        return NULL;
    Interval *interval = append_interval(timeline, &timeline->stack);
    memcpy(interval, aside, timeline->interval_bytes);
    timeline->contexts += tally->is_context;
    aside->tally = NULL;
    return interval;
}

static void come_up_to(Timeline *timeline, uint64_t frame)
{
    while (top_is_below(timeline, frame))
        set_top_aside(timeline);
}

/* ---- Records ---- */

static void push(Timeline *timeline, Tally *tally, const Record *record)
{
    if (timeline->stack.count < MAX_DEPTH)
        start_interval(timeline, &timeline->stack, tally, record);
    else
        tally->count += timeline_counts(timeline, tally);
}

/* The same caller may also have called again, after a return that was not seen. */
static bool is_tail_call_from(const Interval *top, const Tally *tally, const Record *record)
{
    return top->is_in_tail && top->caller == record->caller &&
           (top->tally != tally || tally->probe.sees_returns);
}

static void take_call(Timeline *timeline, Tally *tally, const Record *record)
{
    const Intervals *stack = &timeline->stack;
    while (top_is_at(timeline, record->frame) &&
           (!is_tail_call_from(top_of(timeline), tally, record) ||
            (stack->count >= MAX_TAIL_CALLS &&
             interval_at(timeline, stack, stack->count - MAX_TAIL_CALLS)->frame == record->frame)))
        set_top_aside(timeline);
    push(timeline, tally, record);
}

static void take_enter(Timeline *timeline, Tally *tally, const Record *record)
{
    Interval *stale = find_in_frame(timeline, tally, record->frame);
    if (stale && stale->is_in_tail)
        cut_short(timeline, stale);
    else if (stale)
        finish(timeline, stale, NULL);
    push(timeline, tally, record);
}

/* The frame's function has returned, and so have those that came to it by tail calls. */
static void take_return(Timeline *timeline, uint64_t frame, const Record *record, bool knows_caller)
{
    while (top_is_at(timeline, frame)) {
        Interval *top = top_of(timeline);
        if (top->is_in_tail && (!knows_caller || top->caller == record->caller))
            finish(timeline, top, record->readings);
        else
            set_top_aside(timeline);
    }
}

static void take_leave(Timeline *timeline, Tally *tally, const Record *record, bool is_tail_call)
{
    Interval *interval = find_in_frame(timeline, tally, record->frame);
    if (!interval)
        interval = take_back(timeline, tally, record->frame);
    if (!interval || interval->is_in_tail)
        return;
    if (is_tail_call) {
        interval->is_in_tail = true;
        interval->caller = record->caller;
        memcpy(later_readings(timeline, interval), record->readings,
               timeline->tallies->reading_count * sizeof(uint64_t));
        return;
    }
    finish(timeline, interval, record->readings);
    if (tally->probe.kind == PROBE_FUNCTION)
        take_return(timeline, record->frame, record, false);
}

static bool is_left_within_frame(const Interval *interval, const Cue *cue)
{
    const Probe *probe = &interval->tally->probe;
    return !interval->is_in_tail &&
           (probe->kind == PROBE_LINES ? cue->role == CUE_LANDING : probe->depth > cue->depth);
}

/* An exception or a longjmp has left all below the frame. */
static void take_unwinding(Timeline *timeline, const Cue *cue, const Record *record)
{
    uint64_t frame = record->frame + (cue->role == CUE_CATCH);
    abandon_sites_below(timeline, frame);
    while (top_is_below(timeline, frame)) {
        Interval *top = top_of(timeline);
        if (top->is_in_tail && cue->role == CUE_SETJMP && !top->tally->probe.sees_returns)
            cut_short(timeline, top);
        else
            finish(timeline, top, record->readings);
    }
    while (top_is_at(timeline, frame) && is_left_within_frame(top_of(timeline), cue))
        finish(timeline, top_of(timeline), record->readings);
}

static void take_point(Timeline *timeline, Tally *tally, const Cue *cue, const Record *record)
{
    double value = cue->role == CUE_INTEGER ? (double)(int64_t)record->value : NAN;
    if (cue->role == CUE_REAL)
        memcpy(&value, &record->value, sizeof value);
    if (timeline_counts(timeline, tally))
        tally_point(timeline->tallies, tally, record->readings, value, &timeline->occasion);
}

static void take_round(Timeline *timeline, Tally *tally, const Record *record)
{
    const Interval *interval = find_in_frame(timeline, tally, record->frame);
    tally->rounds += interval ? interval->is_counted : timeline_counts(timeline, tally);
}

static void take_probe_record(Timeline *timeline, const Cue *cue, const Record *record)
{
    Tally *tally = tally_of(timeline->tallies, cue->probe);
    switch (cue->role) {
    case CUE_CALL:
        learn_plain_cue(cue, tally);
        take_call(timeline, tally, record);
        break;
    case CUE_LEAVE:
    case CUE_EXIT:
        learn_plain_cue(cue, tally);
        take_leave(timeline, tally, record, cue->role == CUE_EXIT && record->is_tail_call);
        break;
    case CUE_ENTER:
        take_enter(timeline, tally, record);
        break;
    case CUE_ROUND:
        take_round(timeline, tally, record);
        break;
    case CUE_BEGIN:
        begin_site(timeline, tally, cue, record);
        break;
    default:
        take_point(timeline, tally, cue, record);
    }
}

static void take_record(Timeline *timeline, const Cue *cue, const Record *record)
{
    if (cue->role == CUE_LANDING || cue->role == CUE_SETJMP || cue->role == CUE_CATCH) {
        take_unwinding(timeline, cue, record);
        return;
    }
    uint64_t frame = record->frame - (cue->role == CUE_RESUME ? sizeof frame : 0);
    come_up_to(timeline, frame);
    if (cue->probe)
        take_probe_record(timeline, cue, record);
    else if (cue->role == CUE_RETURN || cue->role == CUE_RESUME)
        take_return(timeline, frame, record, cue->role == CUE_RETURN);
    else if (cue->role == CUE_RENAMED)
        timeline->names_changed = true;
    else
        end_site(timeline, cue, record);
}

/* NULL unless some module has such a cue. */
static const Cue *checked_cue(const Record *record)
{
    static IndexMap known;
    static Arena arena;
    static size_t module_count;
    const Cue *cue = __atomic_load_n(&record->cue, __ATOMIC_RELAXED);
    while (map_get(&known, (uintptr_t)cue) == NO_INDEX) {
        const hone_module *module = hone_module_at(module_count);
        if (!module)
            return NULL;
        module_count++;
        const ModuleNotes *notes = hone_module_data(module);
        for (const Cue *each = notes ? notes->cues : NULL; each; each = each->next)
            map_put(&arena, &known, (uintptr_t)each, 0);
    }
    return cue;
}

void timeline_take(Timeline *timeline, const void *records, size_t count)
{
    const Tallies *tallies = timeline->tallies;
    size_t size = sizeof(Record) + tallies->reading_count * sizeof(uint64_t);
    bool is_plain = tallies->reading_count == 1 && !tallies->sink.event;
    for (size_t done = 0; done < count;) {
        const Record *record = (const Record *)((const uint8_t *)records + done * size);
        const Cue *cue = checked_cue(record);
        if (!cue) {
            buffers_note_damage();
            return;
        }
        size_t taken = is_plain && cue->role == CUE_CALL
                           ? take_plain_calls(timeline, record, count - done)
                           : 0;
        if (!taken)
            take_record(timeline, cue, record);
        if (cue->role != CUE_ROUND)
            timeline->last_seen = record->readings[0];
        done += MAX(taken, 1);
    }
}

/* ---- Threads ---- */

void timeline_open(Timeline *timeline, Tallies *tallies, int pid, int tid)
{
    *timeline = (Timeline){.tallies = tallies,
                           .interval_bytes =
                               sizeof(Interval) + sizeof(uint64_t) * 2 * tallies->reading_count,
                           .occasion = {pid, tid, false}};
}

void timeline_inherit(Timeline *child, const Timeline *parent)
{
    for (uint32_t i = 0; i < parent->stack.count; i++) {
        Interval *copy = append_interval(child, &child->stack);
        memcpy(copy, interval_at(parent, &parent->stack, i), child->interval_bytes);
        copy->is_counted = false;
    }
    inherit_sites(child, parent);
    child->contexts = parent->contexts;
}

void timeline_close(Timeline *timeline)
{
    while (timeline->stack.count) {
        Interval *top = top_of(timeline);
        if (last_began_after(timeline, &timeline->sites, top))
            abandon_last_site(timeline);
        else if (top->is_in_tail && !top->tally->probe.sees_returns)
            cut_short(timeline, top);
        else
            finish(timeline, top, NULL);
    }
    while (timeline->sites.count)
        abandon_last_site(timeline);
    give_up_all(timeline);
    free(timeline->stack.bytes);
    free(timeline->aside.bytes);
    free(timeline->sites.bytes);
    arena_free(&timeline->sites_arena);
}
