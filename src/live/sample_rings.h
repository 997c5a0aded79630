/* sample_rings.h - reads the buffers that the kernel fills, one for each processor. */
#pragma once

#include "live/sample_records.h"

typedef struct {
    struct perf_event_mmap_page *control;
    const uint8_t *data;
    uint64_t size; /* a power of two */
    int descriptor, processor;
    uint64_t tail, due, head; /* positions, while it is drained */
    bool has_filled;          /* so records may have been lost, and no later one may say so */
} Ring;

typedef void RecordTaker(void *context, Bytes record);

/* Hands over what the rings hold, in order of time, so a mapping comes before the samples in it. */
void rings_drain(Ring *rings, uint32_t count, RecordTaker *take, void *context);
