/* buffers.c - gives threads their rings, and drains them; runtime/tool_streams.h has the design.
 *
 * Every slot has a small ring for each buffer, so a thread never has to ask for memory. One that
 * proves busy gets a large one too, while there are any: a wake-up costs as much as thousands of
 * records. All that is read from a Stream is checked against the host's own copy of the rings. */
#include "host/buffers.h"

#include <inttypes.h>
#include <pthread.h>

#include "base/clock.h"
#include "runtime/tool_streams.h"

enum {
    SLOT_BYTES = 64 << 10, /* for the streams and small rings of all its buffers */
    LARGE_RING_BYTES = 4 << 20,
    LARGE_RINGS = 16,
    MIDDLE_RING_BYTES = 1 << 20,
    MIDDLE_RINGS = 128,
    BUSY_BYTES = 128 << 10, /* within */
    BUSY_NANOSECONDS = 20 * MILLISECOND,
};

typedef struct {
    hone_drain *drain;
    uint32_t record_size;
    bool may_move;
} BufferKind;

/* The host's side of one Stream. */
typedef struct {
    const BufferKind *kind;
    Stream *stream;
    const Cursor *cursor;
    hone_thread *thread; /* during a drain */
    AddressRange rings[2];
    uint32_t large_ring; /* its number, or NO_INDEX */
    uint32_t drained;
    uint64_t taken; /* bytes of the next segment that a flush has drained already */
    uint64_t recent_bytes, recent_start;
} Drainer;

typedef struct {
    pthread_mutex_t turnstile, lock;
    bool is_open;
    Drainer *drainers; /* one for each buffer */
} Slot;

static BufferKind kinds[MAX_TOOL_BUFFERS];
static uint32_t kind_count;
static Slot slots[MAX_TOOL_SLOTS];
static uint32_t slot_limit;
static bool ring_is_taken[LARGE_RINGS + MIDDLE_RINGS];

hone_buffer *hone_buffer_new(size_t record_size, hone_drain *drain)
{
    host_require(STAGE_START, __func__);
    if (record_size == 0 || record_size > MAX_RECORD_BYTES)
        host_misuse(__func__, "a record has 1 to %d bytes, and not %zu", MAX_RECORD_BYTES,
                    record_size);
    if (!drain)
        host_misuse(__func__, "the callback is NULL");
    if (kind_count == MAX_TOOL_BUFFERS)
        host_misuse(__func__, "a tool can have at most %d buffers", MAX_TOOL_BUFFERS);
    hone_buffer *buffer = &host_control()->buffers[kind_count];
    *buffer = (hone_buffer){kind_count, (uint32_t)record_size};
    kinds[kind_count++] = (BufferKind){.record_size = (uint32_t)record_size, .drain = drain};
    return buffer;
}

BufferFacts host_buffer_facts(const hone_buffer *buffer, const char *function)
{
    for (uint32_t i = 0; i < kind_count; i++)
        if (buffer == &host_control()->buffers[i])
            return (BufferFacts){i, kinds[i].record_size, kinds[i].may_move};
    host_misuse(function, "the buffer is not one that hone_buffer_new has made");
}

void hone_allow_moving_records(hone_buffer *buffer)
{
    host_require(STAGE_START, __func__);
    kinds[host_buffer_facts(buffer, __func__).number].may_move = true;
}

/* Slots have the lower half of the memory, and large rings the upper. */
static AddressRange memory_half(bool is_upper)
{
    AddressRange memory = host_chunk_memory();
    uint64_t middle = memory.start + (memory.end - memory.start) / 2;
    return is_upper ? (AddressRange){middle, memory.end} : (AddressRange){memory.start, middle};
}

static AddressRange large_ring_range(uint32_t number)
{
    uint64_t large = MIN(number, LARGE_RINGS), middle = number - large;
    uint64_t start =
        memory_half(true).start + large * LARGE_RING_BYTES + middle * MIDDLE_RING_BYTES;
    return (AddressRange){start,
                          start + (number < LARGE_RINGS ? LARGE_RING_BYTES : MIDDLE_RING_BYTES)};
}

static void give_large_ring(Drainer *drainer)
{
    for (uint32_t i = 0;
         i < COUNT(ring_is_taken) && large_ring_range(i).end <= memory_half(true).end; i++)
        if (!__atomic_exchange_n(&ring_is_taken[i], true, __ATOMIC_ACQUIRE)) {
            drainer->large_ring = i;
            drainer->stream->rings[1] = drainer->rings[1] = large_ring_range(i);
            __atomic_store_n(&drainer->stream->ring, 1, __ATOMIC_RELEASE);
            return;
        }
}

static void watch_pace(Drainer *drainer, uint64_t bytes)
{
    if (drainer->large_ring != NO_INDEX)
        return;
    uint64_t now = monotonic_nanoseconds();
    if (now - drainer->recent_start > BUSY_NANOSECONDS) {
        drainer->recent_start = now;
        drainer->recent_bytes = 0;
    }
    drainer->recent_bytes += bytes;
    if (drainer->recent_bytes >= BUSY_BYTES)
        give_large_ring(drainer);
}

void buffers_note_damage(void)
{
    host_note_unseen("records in buffers that the program wrote over, or that threads shared");
}

static bool holds_records(const Drainer *drainer, AddressRange range)
{
    uint32_t size = drainer->kind->record_size;
    for (size_t i = 0; i < COUNT(drainer->rings); i++) {
        AddressRange ring = drainer->rings[i];
        if (ring.start <= range.start && range.start <= range.end && range.end <= ring.end)
            return (range.start - ring.start) % size == 0 && (range.end - range.start) % size == 0;
    }
    return false;
}

typedef struct {
    const Drainer *drainer;
    AddressRange records;
} Delivery;

static void run_drain(void *context)
{
    const Delivery *delivery = context;
    const Drainer *drainer = delivery->drainer;
    drainer->kind->drain(drainer->thread, (const void *)delivery->records.start,
                         (delivery->records.end - delivery->records.start) /
                             drainer->kind->record_size);
}

/* Drains what has not been taken of the next segment. */
static void deliver(Drainer *drainer, AddressRange segment)
{
    uint64_t bytes = segment.end - segment.start;
    if (bytes && !holds_records(drainer, segment)) {
        buffers_note_damage();
    } else if (bytes > drainer->taken) {
        Delivery delivery = {drainer, {segment.start + drainer->taken, segment.end}};
        drainer->taken = bytes;
        host_guard(STAGE_EVENT, "callback for a buffer", run_drain, &delivery);
    }
}

/* The end comes first, as the thread writes it last. */
static AddressRange read_range(const AddressRange *range)
{
    uint64_t end = __atomic_load_n(&range->end, __ATOMIC_ACQUIRE);
    return (AddressRange){__atomic_load_n(&range->start, __ATOMIC_ACQUIRE), end};
}

static AddressRange next_segment(const Drainer *drainer)
{
    return read_range(&drainer->stream->segments[drainer->drained % STREAM_SEGMENTS]);
}

static void advance(Drainer *drainer, uint32_t drained)
{
    drainer->taken = 0;
    drainer->drained = drained;
    __atomic_store_n(&drainer->stream->drained, drained, __ATOMIC_SEQ_CST);
    if (__atomic_exchange_n(&drainer->stream->is_waiting, false, __ATOMIC_SEQ_CST))
        wake_sleepers(&drainer->stream->drained);
}

static uint32_t published_count(const Drainer *drainer)
{
    return __atomic_load_n(&drainer->stream->published, __ATOMIC_ACQUIRE);
}

static void drain_published(Drainer *drainer)
{
    uint32_t published = published_count(drainer);
    if (published - drainer->drained > STREAM_SEGMENTS ||
        __atomic_load_n(&drainer->stream->drained, __ATOMIC_RELAXED) != drainer->drained) {
        buffers_note_damage();
        advance(drainer, published);
    }
    while (drainer->drained != published) {
        AddressRange segment = next_segment(drainer);
        watch_pace(drainer, segment.end - segment.start);
        deliver(drainer, segment);
        advance(drainer, drainer->drained + 1);
    }
}

/* If the thread publishes meanwhile, all that it had recorded by now is in that segment. */
static void drain_committed(Drainer *drainer)
{
    drain_published(drainer);
    AddressRange open = next_segment(drainer);
    uint64_t committed = __atomic_load_n(&drainer->cursor->committed, __ATOMIC_ACQUIRE);
    if (published_count(drainer) != drainer->drained)
        drain_published(drainer);
    else if (segment_reaches(open, committed))
        deliver(drainer, (AddressRange){open.start, committed});
}

/* The thread's last act may have been to resume a run that a signal handler had interrupted. */
static void drain_to_end(Drainer *drainer)
{
    drain_committed(drainer);
    Stream stream = *drainer->stream;
    Cursor cursor = *drainer->cursor;
    AddressRange open = stream.segments[drainer->drained % STREAM_SEGMENTS];
    uint32_t resumed = stream_resumed_hole(&stream, cursor.committed);
    bool was_resumed =
        stream.published == drainer->drained && !segment_reaches(open, cursor.committed);
    AddressRange unsettled = unsettled_range(open, cursor.settled, cursor.reserved);
    uint64_t lost_runs = (uint64_t)stream.lost_runs + (was_resumed ? runs_in(unsettled) : 0);
    uint32_t size = drainer->kind->record_size;
    if (lost_runs)
        host_note_unseen("up to %" PRIu64 " records that were interrupted by signal handlers, "
                         "which did not return in turn",
                         lost_runs * ((MAX_RUN_BYTES + size - 1) / size));
    if (!was_resumed)
        return;
    deliver(drainer, (AddressRange){open.start, unsettled.start});
    drainer->taken = 0;
    if (resumed != NO_INDEX)
        deliver(drainer, (AddressRange){stream.holes[resumed].range.start, cursor.committed});
}

/* The turnstile keeps a server that always has more to drain from starving other threads. */
static void lock_slot(Slot *slot)
{
    pthread_mutex_lock(&slot->turnstile);
    pthread_mutex_lock(&slot->lock);
    pthread_mutex_unlock(&slot->turnstile);
}

/* Under the slot's lock. */
static void drain_slot(Slot *slot, hone_thread *thread, void (*drain)(Drainer *drainer))
{
    for (uint32_t i = 0; i < kind_count && slot->is_open && thread; i++) {
        slot->drainers[i].thread = thread;
        drain(&slot->drainers[i]);
    }
}

static void lock_and_drain(uint32_t number, void (*drain)(Drainer *drainer))
{
    if (number >= MAX_TOOL_SLOTS || !kind_count)
        return;
    Slot *slot = &slots[number];
    lock_slot(slot);
    drain_slot(slot, host_thread_in_slot(number), drain);
    pthread_mutex_unlock(&slot->lock);
}

void buffers_serve_slot(uint32_t slot)
{
    lock_and_drain(slot, drain_published);
}

void buffers_flush_slot(uint32_t slot)
{
    lock_and_drain(slot, drain_committed);
}

void buffers_flush_all(void)
{
    for (uint32_t slot = 0; slot < __atomic_load_n(&slot_limit, __ATOMIC_RELAXED); slot++)
        buffers_flush_slot(slot);
}

static Drainer open_drainer(uint32_t slot, uint32_t buffer, Cursor *cursor)
{
    uint64_t bytes = (uint64_t)SLOT_BYTES / kind_count / _Alignof(Stream) * _Alignof(Stream);
    uint64_t start = host_chunk_memory().start + (uint64_t)slot * SLOT_BYTES + buffer * bytes;
    AddressRange ring = {start + sizeof(Stream), start + bytes};
    Stream *stream = (Stream *)start;
    *stream = (Stream){.rings = {ring}};
    *cursor = (Cursor){.stream = stream};
    return (Drainer){&kinds[buffer], stream, cursor, .rings = {ring}, .large_ring = NO_INDEX};
}

void buffers_open_slot(uint32_t number)
{
    if (!kind_count)
        return;
    ThreadArea *area = host_thread_area(number);
    uint64_t room = (memory_half(false).end - memory_half(false).start) / SLOT_BYTES;
    if (number >= room) {
        host_note_unseen("the records of threads beyond %" PRIu64 " at once, under 'ulimit -v'",
                         room);
        return;
    }
    Slot *slot = &slots[number];
    lock_slot(slot);
    if (!slot->drainers)
        slot->drainers = heap_resize(NULL, kind_count, sizeof *slot->drainers);
    for (uint32_t i = 0; i < kind_count; i++)
        slot->drainers[i] = open_drainer(number, i, &area->cursors[i]);
    slot->is_open = true;
    pthread_mutex_unlock(&slot->lock);
    for (uint32_t limit = 0; limit <= number;)
        __atomic_compare_exchange_n(&slot_limit, &limit, number + 1, false, __ATOMIC_RELAXED,
                                    __ATOMIC_RELAXED);
}

void buffers_close_slot(uint32_t number, hone_thread *thread)
{
    Slot *slot = &slots[number];
    lock_slot(slot);
    drain_slot(slot, thread, drain_to_end);
    for (uint32_t i = 0; i < kind_count && slot->is_open; i++)
        if (slot->drainers[i].large_ring != NO_INDEX)
            __atomic_store_n(&ring_is_taken[slot->drainers[i].large_ring], false, __ATOMIC_RELEASE);
    slot->is_open = false;
    pthread_mutex_unlock(&slot->lock);
}

void hone_buffer_put(hone_buffer *buffer, const void *record)
{
    (void)buffer;
    (void)record;
    host_misuse(__func__, "it is for routines in the program");
}
