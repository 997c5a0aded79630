/* online.h - optimizes a job's processes while they run. A process has one optimizer, because the
 * public API takes no context. */
#pragma once

#include <stdio.h>

#include "live/watch.h"
#include "online/standard.h"

/* Before the tool, if any, starts. */
void online_configure(StandardSettings settings);

/* After that: whether the tool wants the optimizer. False with a message if it asks amiss. */
bool online_is_wanted(bool *is_wanted, Error *err);

/* Whether the tool does without hone's default passes. */
bool online_has_own_passes(void);

typedef struct {
    const Pipeline *pipeline;
    uint64_t cache_bytes;
    bool restores, saves;
} OnlineOptions;

/* Makes watch_target optimize. The job and the target are used until the process exits, since the
 * optimizer's thread is not waited for. */
bool online_prepare(Job *job, const Target *target, OnlineOptions options, Error *err);

typedef enum {
    ONLINE_WAITING,
    ONLINE_OBSERVING,
    ONLINE_BUILDING,
    ONLINE_TRYING,
    ONLINE_WATCHING
} Activity;

typedef struct {
    Activity activity;
    uint32_t observations, codes, trials, patches, rollbacks, reuses;
    uint64_t cache_bytes;
    double program_time, own_time;
    bool is_patched, has_refused, is_full;
    hone_code_facts code; /* that is patched in, or else the last that was tried */
    char modules[256];    /* of that code, each with its number of functions */
} OnlineProgress;

/* These two are for any thread. */
OnlineProgress online_progress(void);

/* Once the session is over. It waits for the counts of an observation that this has cut short.
 * False, and writes nothing, if nothing has been counted. */
bool online_write_profile(FILE *out);
