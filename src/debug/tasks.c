#include "debug/tasks.h"

/* parallel_for hands out this many indexes at once, so only one of them stands for a task. */
enum { STRIDE = 32 };

typedef struct {
    ParallelTask *task;
    void *context;
} Spread;

static void run_first_of_batch(void *context, uint32_t worker, uint32_t index)
{
    const Spread *spread = context;
    if (index % STRIDE == 0)
        spread->task(spread->context, worker, index / STRIDE);
}

void run_long_tasks(uint32_t count, ParallelTask *task, void *context)
{
    parallel_for(count ? (count - 1) * STRIDE + 1 : 0, run_first_of_batch,
                 &(Spread){task, context});
}
