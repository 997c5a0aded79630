/* tasks.h - a parallel loop over a few long tasks, which workers take one at a time. */
#pragma once

#include "base/parallel.h"

void run_long_tasks(uint32_t count, ParallelTask *task, void *context);
