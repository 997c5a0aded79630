/* counters.h - each thread counts in a window of its own, at its GS base. A window is a view of one
 * slot of a sparse memory file, and holds each module's block at the offset that its package has.
 * A slot passes from a thread that has ended to a new one, which counts on top. So only pages that
 * some thread touched take memory, and hone reads them once, at the end. */
#pragma once

#include "live/tracee.h"
#include "profile/writer.h"

/* What `ulimit -f` allows, which holds for files in memory too. */
uint64_t file_size_limit(void);

bool counters_open(Session *session, Error *err);
void counters_close(Session *session);

/* Gives a stopped thread a window, or failing that a share of another's. Once a tool has
 * failed, threads keep the window that they inherit: its routines may need what it set up there. */
bool window_give(Thread *thread, Error *err);

/* For the one thread of a new child, whose window is still its parent's. */
void window_renew(Thread *thread);

/* Makes the windows reach that far, and be large enough for all packages. With several threads
 * it cannot. */
bool windows_make_room(Thread *thread, uint64_t end, Error *err);

void window_release(Thread *thread);

/* Only for a process that has ended or called exec, and so counts no more. */
void windows_free(Process *process);

/* Windows that earlier sessions left in the process. */
void windows_find_old(Process *process, const Maps *maps);
void windows_unmap_old(Thread *thread);

bool counters_read(const Session *session, const Package *package, uint32_t slot, uint64_t first,
                   uint64_t *words, uint64_t count);

/* Adds the first counters of the block at that offset to `sums`. */
void counters_add(const Session *session, uint64_t offset, uint32_t slot, uint64_t *sums,
                  uint32_t count);

/* In all slots. */
RawCounts counters_of(const CounterMemory *memory, const PackageHeader *header, Bytes plan,
                      Arena *arena);
void counters_clear(const CounterMemory *memory, const PackageHeader *header);

bool counters_write_profile(Session *session, FILE *out, Error *err);
