#include "base/parallel.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

enum { BATCH = 32 };

typedef struct {
    ParallelTask *task;
    void *context;
    uint32_t count, batch;
    atomic_uint next_index, next_worker;
} Loop;

static void *work(void *argument)
{
    Loop *loop = argument;
    uint32_t worker = atomic_fetch_add(&loop->next_worker, 1);
    for (uint32_t first; (first = atomic_fetch_add(&loop->next_index, loop->batch)) < loop->count;)
        for (uint32_t i = first; i < MIN(first + loop->batch, loop->count); i++)
            loop->task(loop->context, worker, i);
    return NULL;
}

static void run_in_batches(uint32_t count, uint32_t batch, ParallelTask *task, void *context)
{
    cpu_set_t allowed;
    uint32_t cores = sched_getaffinity(0, sizeof allowed, &allowed) ? 1 : CPU_COUNT(&allowed);
    uint32_t workers = MIN(MIN(cores, MAX_WORKERS), (count + batch - 1) / batch);

    Loop loop = {.task = task, .context = context, .count = count, .batch = batch};
    pthread_t threads[MAX_WORKERS];
    uint32_t started = 0;
    while (started + 1 < workers && pthread_create(&threads[started], NULL, work, &loop) == 0)
        started++;
    work(&loop);
    while (started > 0)
        pthread_join(threads[--started], NULL);
}

void parallel_for(uint32_t count, ParallelTask *task, void *context)
{
    run_in_batches(count, BATCH, task, context);
}

void parallel_for_long(uint32_t count, ParallelTask *task, void *context)
{
    run_in_batches(count, 1, task, context);
}
