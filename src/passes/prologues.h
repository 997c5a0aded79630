/* prologues.h - the usual frame: pushes of callee-saved registers, then room for locals. Those who
 * know it whole can write it anew, with the saves in another order or with only some of them. */
#pragma once

#include "base/map.h"
#include "code/stack.h"
#include "passes/pass.h"

enum { MAX_SAVED = 6 };

/* A frame as it is to be written. The first `pushed` registers are saved; with `is_whole`, the
 * slots of the others and the locals are there too. */
typedef struct {
    uint8_t registers[MAX_SAVED];
    uint8_t count, pushed;
    bool is_whole;
    int32_t local_bytes;
    IndexMap rows; /* those made so far */
} FrameForm;

/* A block's instructions from `first` to `last`; others may lie between those that move rsp. */
typedef struct {
    uint32_t first, last; /* NO_INDEX if it has none */
    bool keeps_flags;     /* they are live where it is written anew */
} FrameCode;

typedef struct {
    FrameCode prologue, epilogue;
} BlockFrameCode;

typedef struct {
    Function *function;
    FrameForm form;          /* as it is */
    RegisterSet saved, used; /* the latter of those that it changes, but by its pops */
    RegisterSet written_in_part;
    BlockFrameCode *blocks; /* by BlockId */
} KnownFrame;

/* From rsp to the caller's rsp. */
int32_t whole_depth(const FrameForm *form);

/* False unless every use of the saved registers' slots is known. Needs LIVENESS. */
bool know_frame(const PassRun *run, KnownFrame *frame);

/* Whether the instruction at `position` is one of those that make or drop the frame. */
bool is_frame_code(const BlockFrameCode *code, const Block *block, uint32_t position);

/* The unwind state for a place that had `old`, once the frame has that form. */
FrameState reframe(const KnownFrame *frame, FrameForm *form, FrameState old);

/* Writes the block's prologue and epilogue in that form, and mends all its unwind states. */
void reframe_block(const KnownFrame *frame, FrameForm *form, const BlockFrameCode *code,
                   Block *block);

/* Adds what turns a frame of form `from` into the whole one, `to`, at a place that had `old`. */
void add_late_saves(Snippet *snippet, const KnownFrame *frame, FrameForm *from, FrameForm *to,
                    FrameState old, bool keeps_flags);
