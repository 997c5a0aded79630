/* online.h - `hone run` with no profile. */
#pragma once

#include "cli/arguments.h"
#include "live/watch.h"

#define ONLINE_OPTIONS "after every cache-size placement save status restore"

/* The first of those that is given, or NULL. */
const char *first_online_option(const Arguments *arguments);

/* Before the tool, if any, starts. */
bool configure_online(const Arguments *arguments, Error *err);

/* Exits with the command's status unless that is 0. */
bool run_online(const Arguments *arguments, const Target *target, Job job, Error *err);
