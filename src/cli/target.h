/* target.h - the command or the processes that `record` and `run` work on. */
#pragma once

#include "cli/arguments.h"
#include "live/watch.h"

/* Only a delay may be zero. */
bool parse_seconds(const char *option, const char *text, double *seconds, Error *err);
bool parse_delay(const char *option, const char *text, double *seconds, Error *err);

bool target_from(const Arguments *arguments, Arena *arena, Target *target, Error *err);

/* If not, hone is to end with the status that a shell would give. */
bool check_startable(const char *name, Error *err);

/* watch_target, after that check. From then on, the command's failure counts before hone's. */
bool follow_target(const Target *target, const Job *job, const ProfileSink *sink, Outcome *outcome,
                   Error *err);
