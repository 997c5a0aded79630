/* output.h - a file that appears whole or not at all. It has no name until output_commit, which
 * replaces what was there. A symbolic link is followed. Devices, pipes and open descriptors such as
 * /dev/stdout are written directly and never replaced. Every message starts with the path. */
#pragma once

#include <stdio.h>

#include "base/arena.h"
#include "base/error.h"

typedef struct {
    FILE *file; /* output_commit reports a failed write, so writers need not check */
    const char *path;
    const char *target; /* `path` with its links followed; NULL when writing directly */
    uint32_t mode;
    Arena arena;
} Output;

/* Refuses early what output_open would refuse after the work is done. Creates nothing. */
bool output_check(const char *path, Error *err);

/* The umask applies to `mode`. After a failure there is nothing to discard. */
bool output_open(Output *output, const char *path, uint32_t mode, Error *err);

/* Each closes the output, whatever the result. Discarding a closed or zeroed one does nothing. */
bool output_commit(Output *output, Error *err);
void output_discard(Output *output);

/* 0, or the errno value of a write that has failed, now or before. */
int flush_stream(FILE *file);

/* If `path` names a descriptor of this process, as /dev/stderr and /dev/fd/3 do, and that is open
 * on a regular file: a copy of it. Else -1. Opened anew, the file would get a position of its own,
 * and the next write through the same redirection would cover what hone wrote. */
int duplicate_redirection(const char *path);
