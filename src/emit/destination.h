/* destination.h - where an overlay is to go, as far as that changes the overlay. */
#pragma once

#include "base/common.h"

/* Copies reach the module with 32-bit distances. The margin is for what an installer adds, and for
 * addresses just outside the image. */
#define MAX_OVERLAY_SPAN ((UINT64_C(1) << 31) - (UINT64_C(1) << 27))

typedef enum {
    INTO_FILE,
    /* Before any of the module's code has run. */
    INTO_NEW_MODULE,
    /* While all threads are stopped, a page at a time. Gates bring in loops that are running. */
    INTO_RUNNING_MODULE,
    /* Again and again while threads run, so there are only gates. */
    INTO_SPELLS,
    /* Again and again while all threads are stopped: see live/versions.h. */
    INTO_VERSIONS,
} Installation;

/* A zeroed Destination is a file. */
typedef struct {
    Installation way;
    uint64_t start;       /* in a process: the link-time address, which may lie below the module */
    uint64_t loader_hook; /* a function whose first bytes the installer needs, or 0 */
    bool is_static;       /* the program's unwinder will know of one index only */
    AddressRange text;    /* in a process: the one segment that may be patched */

    /* Only for a version. */
    uint64_t lone_return;    /* as in LiveParts */
    uint64_t counter_offset; /* likewise */
} Destination;

/* Whether patches are written over code that threads may be in, or waiting in. */
static inline bool patches_in_place(Installation way)
{
    return way == INTO_RUNNING_MODULE || way == INTO_VERSIONS;
}

/* A gate is a patch over a single instruction, so no thread can be in the middle of it. */
static inline bool uses_gates(Installation way)
{
    return way == INTO_RUNNING_MODULE || way == INTO_SPELLS;
}
