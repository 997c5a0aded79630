/* scout.h - watches the CPU time of some processes and their descendants, without tracing them.
 * Those that run the same file make up a program. */
#pragma once

#include <sys/types.h>

#include "base/vec.h"

typedef struct {
    uint64_t device, inode;
    uint64_t time; /* in nanoseconds, of all its processes so far */
    bool is_refused;
} ScoutedProgram;

typedef struct {
    uint64_t pid, time;
    uint64_t offered_image; /* see process_image */
    uint32_t program;
    uint32_t parent; /* its position, or NO_INDEX */
} ScoutedProcess;

typedef struct {
    IndexVec roots;
    VEC(ScoutedProgram) programs;
    VEC(ScoutedProcess) processes; /* each after its parent */
    uint64_t longest;              /* of the programs' times */
    Arena arena, recent;
} Scout;

void scout_look(Scout *scout);

/* The processes that are worth attaching to, each only once until it calls exec. */
IndexVec scout_offer(Scout *scout, Arena *arena);

/* They may be offered once more. */
void scout_forget_offers(Scout *scout, const IndexVec *pids);

/* No more processes of its program are offered. */
void scout_refuse(Scout *scout, pid_t pid);
