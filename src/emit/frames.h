/* frames.h - writes unwind and exception tables for new code, merged with the module's own. */
#pragma once

#include "elf/exceptions.h"

/* Appends the instructions that, `advance` bytes after `from` began to hold, change it into `to`.
 * Returns false, with nothing appended, if the rows say the same. A fragment's instructions start
 * from FRAME_AT_ENTRY. Expressions are copied from `module`. */
bool frame_write_change(Buffer *out, const Module *module, uint32_t advance, const FrameRow *from,
                        const FrameRow *to);

/* One contiguous piece of new code, at its final address. */
typedef struct {
    AddressRange range;
    Bytes instructions; /* from frame_write_change */
    TablePointer personality;
    const Handlers *handlers; /* NULL: no exception table */
    const CallSite *sites;    /* sorted; a landing pad may lie in any fragment */
    uint32_t site_count;
} FrameDescription;

typedef struct {
    uint64_t address;
    Bytes bytes;
} PlacedBytes;

typedef struct {
    PlacedBytes exceptions; /* new tables only; may be empty */
    PlacedBytes frames;     /* a whole .eh_frame: the module's entries, then the new ones */
    PlacedBytes index;      /* a whole .eh_frame_hdr */
} FrameTables;

/* Lays the three tables out in that order from `address`. `fragments` are sorted and lie above
 * all of the module's code. Debuggers read only one .eh_frame, which is why it is copied. */
bool frames_build(const Module *module, const UnwindTable *original,
                  const FrameDescription *fragments, uint32_t count, uint64_t address, Arena *arena,
                  FrameTables *tables, Error *err);
