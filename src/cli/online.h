/* online.h - `hone run` with no profile. */
#pragma once

#include "cli/options.h"
#include "live/watch.h"

extern const Option ONLINE_OPTIONS[];

/* Before the tool, if any, starts. */
bool configure_online(const Arguments *arguments, Error *err);

/* Exits with the command's status unless that is 0. */
bool run_online(const Arguments *arguments, const Target *target, Job job, Error *err);
