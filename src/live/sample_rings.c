#include "live/sample_rings.h"

#include <string.h>

static void copy_out(const Ring *ring, uint64_t position, void *out, size_t size)
{
    size_t offset = position & (ring->size - 1), first = MIN(size, ring->size - offset);
    memcpy(out, ring->data + offset, first);
    memcpy((uint8_t *)out + first, ring->data, size - first);
}

static struct perf_event_header next_header(const Ring *ring)
{
    struct perf_event_header header;
    copy_out(ring, ring->tail, &header, sizeof header);
    return header;
}

/* NULL once every record that was due has been taken. */
static Ring *earliest_ring(Ring *rings, uint32_t count)
{
    Ring *earliest = NULL;
    uint64_t earliest_time = 0;
    bool any_is_due = false;
    for (Ring *ring = rings; ring < rings + count; ring++) {
        if (ring->tail >= ring->head)
            continue;
        uint64_t time;
        copy_out(ring, ring->tail + event_time_offset(next_header(ring)), &time, sizeof time);
        any_is_due |= ring->tail < ring->due;
        if (!earliest || time < earliest_time) {
            earliest = ring;
            earliest_time = time;
        }
    }
    return any_is_due ? earliest : NULL;
}

static uint64_t current_head(const Ring *ring)
{
    return __atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE);
}

static void take_next(Ring *ring, RecordTaker *take, void *context)
{
    uint8_t joined[UINT16_MAX];
    size_t size = MIN(MAX(next_header(ring).size, sizeof(struct perf_event_header)), ring->size);
    size_t offset = ring->tail & (ring->size - 1);
    bool wraps = offset + size > ring->size;
    if (wraps)
        copy_out(ring, ring->tail, joined, size);
    take(context, (Bytes){wraps ? joined : ring->data + offset, size});
    ring->has_filled |= current_head(ring) - ring->tail + SAMPLE_RECORD_BYTES > ring->size;
    ring->tail += size;
    __atomic_store_n(&ring->control->data_tail, ring->tail, __ATOMIC_RELEASE);
}

/* Whatever led to a record of the first look has been written by the time of the second. */
void rings_drain(Ring *rings, uint32_t count, RecordTaker *take, void *context)
{
    for (uint32_t i = 0; i < count; i++)
        rings[i].due = current_head(&rings[i]);
    for (uint32_t i = 0; i < count; i++)
        rings[i].head = current_head(&rings[i]);
    for (Ring *ring; (ring = earliest_ring(rings, count));)
        take_next(ring, take, context);
}
