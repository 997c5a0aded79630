/* parallel.h - a loop on all cores. Which worker gets which index varies from run to run, so a
 * task stores its result by index and uses `worker` only to pick scratch memory. */
#pragma once

#include "base/common.h"

enum { MAX_WORKERS = 16 };

typedef void ParallelTask(void *context, uint32_t worker, uint32_t index);

void parallel_for(uint32_t count, ParallelTask *task, void *context);

/* The same for tasks so long that each is worth a core. */
void parallel_for_long(uint32_t count, ParallelTask *task, void *context);
