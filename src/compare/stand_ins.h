/* stand_ins.h - makes a command use other files in place of some of its own.
 *
 * Each is mounted over its original, in a mount namespace of the run's own. The command then
 * reaches it in any way, and argv[0], /proc/self/exe and $ORIGIN are what they were. Containers
 * often forbid that; there, a stand-in is found through PATH or LD_LIBRARY_PATH, or is started with
 * the original's argv[0]. */
#pragma once

#include "base/error.h"
#include "base/vec.h"

typedef struct {
    const char *original;
    const char *path; /* in a folder of its own, under the name by which it is looked for */
    bool is_library;
} StandIn;

typedef struct {
    VEC(StandIn) files;
    bool are_mounted;
} StandIns;

bool stand_ins_can_be_mounted(const StandIns *stand_ins);

/* Changes the calling process for good. `program` is the file that it is about to start. */
bool stand_ins_enter(const StandIns *stand_ins, const char **program, Arena *arena, Error *err);
