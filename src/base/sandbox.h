/* sandbox.h - runs a library that prints, exits and crashes as it sees fit in a child process. The
 * child writes its results into memory that it shares with hone, at the same address in both, so
 * they need no encoding. They may point to what hone had before the fork. */
#pragma once

#include "base/arena.h"
#include "base/error.h"

/* An arena over new shared memory, with room for what an input of this size gives. Should that fill
 * up, the arena gets chunks on the heap, which only the child sees. Unmap it when done. */
bool sandbox_memory(Arena *arena, size_t input_size, Error *err);

/* The status is waitpid's. */
bool sandbox_run(void (*work)(void *context), void *context, int *status, Error *err);
