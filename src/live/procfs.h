/* procfs.h - what /proc says of a process. Any of its threads names it. */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "base/vec.h"

typedef struct {
    AddressRange range;
    uint64_t offset, device, inode;
    const char *name; /* "" if it has none */
    bool is_executable, is_writable, is_shared;
} Mapping;

typedef VEC(Mapping) Maps; /* sorted */

/* Opens /proc/TID/NAME, close-on-exec; -1 with errno on failure. */
int procfs_open(pid_t tid, const char *name, int flags);

bool maps_read(pid_t tid, Arena *arena, Maps *maps, Error *err);

/* Each returns NULL if there is none. */
const Mapping *maps_at(const Maps *maps, uint64_t address);
const Mapping *maps_named(const Maps *maps, const char *name);

/* Whether one file is mapped at both addresses. */
bool maps_share_file(const Maps *maps, uint64_t a, uint64_t b);

/* Which byte of its file the mapping has there. */
static inline uint64_t mapping_offset_at(const Mapping *mapping, uint64_t address)
{
    return mapping->offset + (address - mapping->range.start);
}

/* Whether nothing lies there, and the stack will not need it. */
bool maps_have_room(const Maps *maps, AddressRange range);

/* The start of the free range of `size` bytes that is nearest to `address`, or 0. */
uint64_t maps_room_near(const Maps *maps, uint64_t address, uint64_t size);

typedef struct {
    char name[64];
    bool is_running;
    bool is_ending; /* or has ended */
    pid_t process, tracer;
    pid_t inner_process, inner_thread; /* as it knows itself, in its own namespace */
    uid_t user;
    gid_t group; /* both effective */
    uint32_t seccomp_mode, seccomp_filters;
    uint64_t caught_signals; /* bit 0 is for signal 1 */
} TaskStatus;

/* False if there is no such thread. */
bool task_status_read(pid_t tid, TaskStatus *status);

/* A number that changes with each exec; 0 in the middle of one, and once the process has ended. */
uint64_t process_image(pid_t pid);

/* Empty if the process is gone. */
IndexVec list_threads(pid_t pid, Arena *arena);

/* The processes that one of its threads has started, and not yet collected. */
IndexVec list_children(pid_t pid, pid_t tid, Arena *arena);

/* For each page: whether it is in memory or in swap. In doubt, yes. */
void pages_in_use(pid_t tid, AddressRange range, bool *is_in_use);

/* Those of these pages of a file that the process has written to. In doubt, all. */
AddressVec modified_pages(pid_t tid, AddressRange range, Arena *arena);
