/* rearrange.h - takes a process from one arrangement to another, while all its threads are held.
 *
 * The old patches go first, then the versions' texts change, and the new patches come last. So no
 * patch ever leads into idle text, and hone may die after any step. It writes each patch itself,
 * and only over the bytes that it expects there. */
#pragma once

#include "live/tracee.h"

/* Whether it has the arrangement that it ought to have by now. */
bool is_arranged(const Process *process);

/* On arrival: takes over what an earlier session has left. */
void inherit_arrangement(Process *process);

/* Before the threads are held: looks for code that has changed in memory. It takes short steps, as
 * other threads may be waiting for the tracer, and returns whether that was the last. */
bool prepare_rearranging(Process *process);

/* Does as much as fits in a short pause. Returns whether that was all. */
bool rearrange_some(Thread *held);

/* The loader has unmapped the module. */
void versions_unmap(Thread *thread, const Loaded *module);
