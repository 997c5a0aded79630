#include "base/parallel.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

enum { BATCH = 32 };

typedef struct {
    ParallelTask *task;
    void *context;
    uint32_t count;
    atomic_uint next_index, next_worker;
} Loop;

static void *work(void *argument)
{
    Loop *loop = argument;
    uint32_t worker = atomic_fetch_add(&loop->next_worker, 1);
    for (uint32_t first; (first = atomic_fetch_add(&loop->next_index, BATCH)) < loop->count;)
        for (uint32_t i = first; i < MIN(first + BATCH, loop->count); i++)
            loop->task(loop->context, worker, i);
    return NULL;
}

void parallel_for(uint32_t count, ParallelTask *task, void *context)
{
    cpu_set_t allowed;
    uint32_t cores = sched_getaffinity(0, sizeof allowed, &allowed) ? 1 : CPU_COUNT(&allowed);
    uint32_t workers = MIN(MIN(cores, MAX_WORKERS), count / BATCH + 1);

    Loop loop = {.task = task, .context = context, .count = count};
    pthread_t threads[MAX_WORKERS];
    uint32_t started = 0;
    while (started + 1 < workers && pthread_create(&threads[started], NULL, work, &loop) == 0)
        started++;
    work(&loop);
    while (started > 0)
        pthread_join(threads[--started], NULL);
}
