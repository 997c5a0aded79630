/* milestones.h - chooses the blocks by which a trial measures progress: spread over the hottest
 * functions, frequent enough to show in a short slice, and too rare for their counters to matter.
 */
#pragma once

#include "online/state.h"

/* Sets them in the wishes of the modules that have new ones, which last until the arena goes. */
void choose_milestones(Arena *arena);
