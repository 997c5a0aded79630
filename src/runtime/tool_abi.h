/* tool_abi.h - what a tool's inserted code, the tool runtime and the host agree on.
 *
 * Three pieces of memory are shared, and have the same addresses in the host and in every process
 * of the program, so that pointers mean the same everywhere:
 *
 *     the image    the tool's shared object, below 2 GB, where code reaches it by 32-bit absolute
 *                  addresses. The program never executes it: routines are copied into overlays.
 *     the commons  ToolControl, the rings of the buffers, and what hone_alloc hands out.
 *     the windows  one slot for each thread, at its GS base: a ThreadArea, and then the counters
 *                  of each module.
 *
 * Without routines, it gets neither the image nor what hone_alloc hands out. It can write all that
 * it gets, and the host trusts no size, index or pointer of its own there. */
#pragma once

#include "runtime/abi.h"

/* The gap between the highest overlay of a program at a fixed address and AddressSanitizer. */
#define TOOL_IMAGE_START 0x78000000
#define TOOL_IMAGE_END 0x7fff0000

/* A no-op after a call in a routine: these four bytes, and then the size of its frame with the
 * return address, or 0 if rbp is its frame pointer. */
#define FRAME_MARK 0x24841f0f
#define FRAME_MARK_CHANGES_RBP_BIT 0

#ifndef __ASSEMBLER__
#include "base/common.h"

enum {
    MAX_TOOL_SLOTS = 4096,
    MAX_TOOL_BUFFERS = 8,
    MAX_RECORD_BYTES = 256,
    MAX_RUN_BYTES = MAX_RECORD_BYTES, /* the records that are reserved at once */
    SINK_BYTES = 64 << 10,
    THREAD_AREA_BYTES = 64 << 10, /* with the RECORD_HEADER_BYTES in front of the ThreadArea */
    THREAD_COUNTER_WORDS = 7 << 10,
};

typedef enum {
    TOOL_REQUEST_NONE,
    TOOL_REQUEST_CALL, /* `routine` with `arguments` */
    /* The rest come only from baked files: see sidecar_abi.h. */
    TOOL_REQUEST_THREAD_START,
    TOOL_REQUEST_SYSTEM_CALL,
    TOOL_REQUEST_SYSTEM_RETURN,
    TOOL_REQUEST_ENDING,
    TOOL_REQUEST_EXECUTING,
    TOOL_REQUEST_EXEC_FAILED,
    TOOL_REQUEST_LOAD,
} ToolRequestKind;

/* What a thread asks of the host, and waits for. */
typedef struct {
    uint64_t kind, routine, arguments[6];
} ToolRequest;

/* A slot's request is waiting while the two numbers differ. */
typedef struct {
    _Alignas(64) uint32_t asked;
    uint32_t answered;
    ToolRequest request;
} Mailbox;

/* Where a thread writes to one buffer; tool_streams.h says how. All zero, it drops its records. */
typedef struct {
    uint64_t committed, reserved, limit;
    uint64_t wary, settled;
    struct Stream *stream;
} Cursor;

/* What a tool's handle for a buffer points at. */
struct hone_buffer {
    uint32_t number, record_size;
};

/* At %gs:FIRST_COUNTER_OFFSET, unless a baked file has had to move. */
typedef struct {
    uint64_t id, data;
    uint32_t slot;
    uint32_t mark; /* HostOptions.area_mark, while a thread has the slot */
    _Alignas(64) Cursor cursors[MAX_TOOL_BUFFERS];
    uint64_t counters[THREAD_COUNTER_WORDS]; /* those made in the tool's start */
} ThreadArea;

/* At the start of the commons. */
typedef struct {
    uint32_t doorbell;  /* a futex that the host sleeps on */
    uint32_t host_life; /* a robust futex: it holds a thread id only while the host answers */
    uint64_t pending_slots[MAX_TOOL_SLOTS / 64];
    uint64_t routine_heap_used;
    uint32_t made_code; /* the program has made memory executable */
    _Alignas(64) struct hone_buffer buffers[MAX_TOOL_BUFFERS];
    Mailbox mailboxes[MAX_TOOL_SLOTS];
    uint8_t sink[SINK_BYTES]; /* takes the records that nobody will read */
} ToolControl;

/* A page of the commons that nothing uses: see allowances.h. */
static inline uint64_t commons_fence(AddressRange commons)
{
    return commons.start + align_up(sizeof(ToolControl), PAGE_BYTES);
}

/* With these a baked file runs its original code again. Places are distances from the runtime. */
typedef struct {
    int32_t place;
    uint8_t size, protection, bytes[6];
} CoveredCode; /* by a patch */

typedef struct {
    int32_t start, end, origin;
} Prelude; /* the check at the start of a copy */

typedef struct {
    int64_t covered, preludes;
    uint32_t covered_count, prelude_count;
} UndoTable;

/* The tool runtime's `hone_tool_config`. */
typedef struct {
    AddressRange image, commons;
    AddressRange routine_heap; /* in the commons, for hone_alloc in routines */
    uint64_t is_baked;
    int64_t cargo; /* of a baked file: its distance from the runtime image */
    uint64_t cargo_bytes;
    UndoTable undo;
} ToolConfig;
#endif
