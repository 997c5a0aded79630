/* plugin_host.h - the child process in which a plug-in runs. */
#pragma once

#include "analyze/plugins.h"

enum { PARCEL_BATCH_BYTES = 64 << 10 };

/* In memory that the parent shares. */
typedef struct {
    char stage[256]; /* such as "on function main" */
    Error failure;
    bool has_failed, is_done;
} PluginProgress;

typedef struct {
    const char *object; /* a path with a slash */
    int parcels;        /* a socket, on which the child says with one byte that it is ready */
    PluginProgress *progress;
    /* The second gets the plug-in's name and then, for each figure, its place, its value, and the
     * names of itself, its function and its block. */
    int output, figures;
} PluginJob;

_Noreturn void host_plugin(const PluginJob *job);
