/* patcher.h - puts patches that cover several instructions into code that is running, and gets
 * threads clear of patches that are to go. All threads are held meanwhile.
 *
 * hone writes these patches itself. A thread that mapped them could still be at it when hone's
 * death lets the other threads run into the middle of one. */
#pragma once

#include "live/tracee.h"

/* Makes the pages the process's own while it still runs. False if there is nothing to patch. */
bool prepare_patching(Process *process);

/* Adds where a held thread will go on: now, and after the signal handlers that it is in. */
void note_resumptions(const Thread *thread, AddressVec *addresses, Arena *arena);

typedef enum { PATCH_DONE, PATCH_LATER, PATCH_FAILED } PatchProgress;

/* Does as much as fits in a short pause. */
PatchProgress patch_some(Thread *held, Error *err);

/* Moves held threads on from jumps that the original text lacks. */
void leave_islands(const Process *process);
