/* sample_records.h - the records that the kernel writes for hone's perf events. */
#pragma once

#include <linux/perf_event.h>

#include "base/bytes.h"

typedef enum {
    EVENT_IGNORED, /* also one that is malformed */
    EVENT_SAMPLE,
    EVENT_MAPPING,
    EVENT_NEW_THREAD, /* perhaps of a new process */
    EVENT_EXEC,
    EVENT_LOSS,
} EventKind;

typedef struct {
    uint64_t frame_pointer, stack_pointer, address;
} FrameRegisters;

typedef struct {
    FrameRegisters registers; /* only the address is certain to be known */
    Bytes stack;              /* from the stack pointer up */
    Bytes branches;           /* of struct perf_branch_entry, the latest first */
} Sample;

/* Of executable memory. */
typedef struct {
    AddressRange range;
    uint64_t offset, inode;
    const char *path; /* of a file, if it starts with a single slash */
} CodeMapping;

typedef struct {
    EventKind kind;
    uint32_t process, thread, parent_process;
    Sample sample;
    CodeMapping mapping;
    uint64_t lost;
} Event;

/* Asks for the fields that event_parse expects. */
void event_request_fields(struct perf_event_attr *attributes, bool has_branches);

/* A sample without branch records takes at most this much. */
enum { SAMPLED_STACK_BYTES = 16384 - 128, SAMPLE_RECORD_BYTES = 16384 };

/* `record` starts with its header, and the event points into it. */
Event event_parse(Bytes record, bool has_branches);

/* Where in a record its 64-bit time lies. */
uint64_t event_time_offset(struct perf_event_header header);
