/* thresholds.h - tells of the entries and loop headers that have run often enough. */
#pragma once

#include "online/state.h"

/* After an observation. False if nothing more is to run. */
bool tell_of_hot_heads(void);
