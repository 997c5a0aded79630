/* target.h - the command or the processes that `record` and `run` work on. */
#pragma once

#include <signal.h>

#include "cli/arguments.h"
#include "live/watch.h"

/* Only a delay may be zero. */
bool parse_seconds(const char *option, const char *text, double *seconds, Error *err);
bool parse_delay(const char *option, const char *text, double *seconds, Error *err);

bool target_from(const Arguments *arguments, Arena *arena, Target *target, Error *err);

/* Ends hone as the command ended, unless that was with success. */
void pass_on_status(int status);

_Noreturn void die_by_signal(int signal_number);
