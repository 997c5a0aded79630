#include "online/state.h"

#include <unistd.h>

#include "host/host.h"
#include "online/fetch.h"
#include "online/traces.h"
#include "passes/registry.h"

Online online = {.results = PTHREAD_MUTEX_INITIALIZER, .learning = PTHREAD_MUTEX_INITIALIZER};

static _Thread_local bool is_in_callback;

typedef struct {
    void (*call)(void *context);
    void *context;
} ClientCall;

/* The tool's exit callbacks are its last. */
static void call_unless_over(void *context)
{
    const ClientCall *client = context;
    if (!online.steering.is_over)
        client->call(client->context);
}

bool optimizer_goes_on(void)
{
    return !online.steering.is_over && !host.has_failed;
}

bool call_client(const char *what, void (*call)(void *context), void *context)
{
    ClientCall client = {call, context};
    is_in_callback = true;
    if (host.has_started)
        host_guard(STAGE_EVENT, what, call_unless_over, &client);
    else
        call_unless_over(&client);
    is_in_callback = false;
    forget_traces();
    release_fetched();
    return optimizer_goes_on();
}

void require_optimizer_callback(const char *function)
{
    if (!is_in_callback)
        host_misuse(function, "it belongs in a callback of the optimizer's monitor, generator or "
                              "cache manager");
}

void require_optimizer_start(const char *function)
{
    if (!online.starts_itself)
        host_require(STAGE_START, function);
    if (hone_is_baked())
        host_misuse(function, "a baked tool runs no optimizer; use 'hone run --tool'");
}

void require_no_build(const char *function)
{
    require_optimizer_callback(function);
    if (online.is_placing)
        host_misuse(function, "it cannot change code that is being built");
}

void fit_pipeline_to_tool(Pipeline *pipeline)
{
    if (host.has_started && host_has_callbacks(ON_MODULE, ON_INSTRUCTION))
        pipeline_take_out(pipeline, &SKIP_STUBS);
}

OnlineProgress online_progress(void)
{
    pthread_mutex_lock(&online.results);
    OnlineProgress progress = online.progress;
    pthread_mutex_unlock(&online.results);
    progress.has_refused = online.steering.has_refused;
    progress.own_time = (double)process_cpu_time(getpid()) / SECOND;
    return progress;
}
