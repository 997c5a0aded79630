/* private_frame.h - stack slots that only the function's own instructions can reach, because no
 * address in its frame ever gets into another register or into memory. Offsets count from the
 * caller's stack pointer, so the return address is at -8. */
#pragma once

#include "code/function.h"

enum { FOLLOWED_FRAME_BYTES = 512 };

/* A bit for each byte from -FOLLOWED_FRAME_BYTES on. */
typedef struct {
    uint64_t words[FOLLOWED_FRAME_BYTES / 64];
} FrameBytes;

typedef struct {
    const Function *function;
    RegisterSet pointers; /* into the frame; none if the frame is not private */
    FrameBytes saved;     /* what the unwinder reads */
} PrivateFrame;

typedef struct {
    int32_t start, end; /* what it may touch */
    bool reads, writes;
    bool is_slot; /* it touches all of that, which is private and cannot fault */
} FrameUse;

PrivateFrame find_private_frame(const Function *function);

/* Apart from what a callee or a probe does. Nothing, if the frame is not private. */
FrameUse frame_use(const PrivateFrame *frame, const Instruction *instruction);

FrameBytes frame_bytes(int32_t start, int32_t end);
bool frame_bytes_overlap(const FrameBytes *a, const FrameBytes *b);
void frame_bytes_add(FrameBytes *bytes, const FrameBytes *more);
void frame_bytes_remove(FrameBytes *bytes, const FrameBytes *others);
