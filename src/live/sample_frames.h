/* sample_frames.h - steps from a frame to its caller's, in a copy of the stack. Unwind entries are
 * read one at a time, as a recording meets few of them. */
#pragma once

#include "elf/unwind.h"
#include "live/sample_records.h"

typedef enum {
    STEP_NONE, /* the outermost frame, or one that needs more than the sampled registers */
    STEP_BY_STACK_POINTER,
    STEP_BY_FRAME_POINTER,
    STEP_OUT_OF_SIGNAL,
} StepKind;

typedef struct {
    StepKind kind;
    int32_t frame_offset;       /* from that register to the caller's stack pointer */
    int32_t saved_frame_offset; /* from there to the caller's frame pointer; 0 if it is unchanged */
} FrameStep;

/* The guess for code with no unwind entry. */
extern const FrameStep STEP_ALONG_FRAME_POINTERS;

typedef struct {
    const Module *module;
    Bytes search_table; /* of .eh_frame_hdr */
    uint64_t search_base;
    UnwindTable whole; /* only without a search table */
} FrameFinder;

FrameFinder frame_finder(const Module *module, Arena *arena);

typedef struct {
    AddressRange function; /* of the unwind entry; empty if there is none */
    FrameStep step;
} FrameFacts;

FrameFacts frame_facts_at(const FrameFinder *finder, uint64_t address, Arena *scratch);

/* Turns `registers` into the caller's. False at the end of the stack or of the sample's copy. */
bool frame_step(const Sample *sample, FrameStep step, FrameRegisters *registers);
