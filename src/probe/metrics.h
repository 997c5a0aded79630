/* metrics.h - what --metric names, and where each metric's readings lie in a record. */
#pragma once

#include "probe/probe.h"

/* With commas. */
const char *metric_names(void);

/* Each of `names` is such a list. */
bool metrics_are_known(const Patterns *names, Arena *arena, Error *err);

/* Also refuses a source that this machine lacks. */
bool metrics_choose(const Patterns *names, Metrics *metrics, RoutineSettings *settings, Error *err);
