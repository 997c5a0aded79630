#include "online/online.h"

#include <string.h>

#include "api/own_passes.h"
#include "host/host.h"
#include "online/loop.h"
#include "passes/registry.h"
#include "profile/writer.h"

enum { ALL_PARTS = HONE_MONITOR | HONE_GENERATOR | HONE_OPTIMIZER | HONE_CACHE_MANAGER };

static StandardSettings standard_settings;
static bool has_started;
static unsigned tools_parts;
static IndexVec roots;
static Pipeline pipeline;

void online_configure(StandardSettings settings)
{
    standard_settings = settings;
}

void hone_start_optimizer(unsigned own_parts)
{
    require_optimizer_start(__func__);
    if (own_parts & ~(unsigned)ALL_PARTS)
        host_misuse(__func__, "%#x names no parts", own_parts);
    if (has_started)
        host_misuse(__func__, "the optimizer has been started already");
    has_started = true;
    tools_parts = own_parts;
    start_standard_parts(ALL_PARTS & ~own_parts, standard_settings);
}

bool online_is_wanted(bool *is_wanted, Error *err)
{
    *is_wanted = has_started || own_pass_count();
    return has_started ||
           !(online.timers.count + online.on_phase_change.count + online.on_counts.count +
             online.on_threshold.count + online.on_placement.count + online.on_code.count) ||
           error_set(err,
                     "%s has callbacks for the optimizer, but does not call hone_start_optimizer",
                     host.name);
}

bool online_has_own_passes(void)
{
    return tools_parts & HONE_OPTIMIZER;
}

static void *optimize_in_thread(void *unused)
{
    run_optimizer(&roots);
    steering_wake(&online.steering); /* If the tool has failed, the tracer has to leave. */
    return unused;
}

static void begin(pid_t child)
{
    pthread_t thread;
    if (child)
        vec_push(&online.arena, &roots, (uint32_t)child);
    int cause = pthread_create(&thread, NULL, optimize_in_thread, NULL);
    if (cause)
        job_notify(online.job, "cannot start the optimizer: %s", strerror(cause));
    else
        pthread_detach(thread);
}

bool online_prepare(Job *job, const Target *target, OnlineOptions options, Error *err)
{
    online.starts_itself = true;
    if (!has_started)
        hone_start_optimizer(0);
    online.starts_itself = false;
    pipeline = *options.pipeline;
    fit_pipeline_to_tool(&pipeline);
    options.pipeline = &pipeline;
    online.options = options;
    online.job = job;
    VEC_EACH (pid, &target->pids)
        vec_push(&online.arena, &roots, *pid);
    job->steering = &online.steering;
    job->steering->is_lazy = !job->has_tool || !host_has_callbacks(ON_MODULE, ON_SYSTEM_RETURN);
    job->steering->restores = options.restores;
    job->steering->begin = begin;
    if (job->steering->is_lazy)
        job->mode = 0;
    return steering_open(job->steering, err);
}

bool online_write_profile(FILE *out)
{
    pthread_mutex_lock(&online.learning);
    bool has_counts = online.learned.modules.count;
    if (has_counts)
        profile_write(out, &online.learned);
    pthread_mutex_unlock(&online.learning);
    return has_counts;
}
