#include "online/loop.h"

#include <string.h>

#include "online/build.h"
#include "online/fit.h"
#include "online/observe.h"
#include "online/scout.h"
#include "online/thresholds.h"
#include "online/trial.h"

enum {
    LONGEST_SLEEP = SECOND / 5,
    SCOUTING_SHARE = 300,     /* of the time, at most */
    KEEN_WATCH = SECOND / 64, /* between samples */
    CALM_WATCH = SECOND / 12,
};

typedef struct {
    Scout scout;
    uint64_t next_look, watch_interval;
    bool is_engaged;
    const hone_code *resting;
} Loop;

static bool attach_to_newcomers(Loop *loop)
{
    Arena scratch = {0};
    IndexVec offered = scout_offer(&loop->scout, &scratch), taken = offered;
    vec_keep(&scratch, &taken);
    bool goes_on = !taken.count || steering_attach(&online.steering, &taken);
    for (uint32_t i = 0; i < taken.count; i++)
        if (!taken.items[i])
            scout_refuse(&loop->scout, (pid_t)offered.items[i]);
    arena_free(&scratch);
    return goes_on;
}

/* One that was offered between its exec and its release was passed over, as it was still traced. */
static void note_releases(Loop *loop)
{
    Arena scratch = {0};
    IndexVec released = steering_take_released(&online.steering, &scratch);
    scout_forget_offers(&loop->scout, &released);
    arena_free(&scratch);
}

static bool look_around(Loop *loop)
{
    uint64_t start = thread_cpu_time();
    note_releases(loop);
    scout_look(&loop->scout);
    loop->next_look = monotonic_nanoseconds() + SCOUTING_SHARE * (thread_cpu_time() - start);
    note_progress(program_time, = (double)loop->scout.longest / SECOND);
    return !loop->is_engaged || attach_to_newcomers(loop);
}

static void call_plain(void *listener)
{
    ((const Listener *)listener)->callback();
}

static void tell_of_counts(void *module)
{
    VEC_EACH (listener, &online.on_counts)
        ((void (*)(hone_module *))listener->callback)(((OnlineModule *)module)->inspection.handle);
}

static void tell_of_code(void *code)
{
    VEC_EACH (listener, &online.on_code)
        ((void (*)(hone_code *))listener->callback)(code);
}

typedef struct {
    void (*done)(hone_code *code);
    hone_code *code;
} Verdict;

static void tell_of_trial(void *context)
{
    const Verdict *verdict = context;
    verdict->done(verdict->code);
}

static void show_code(const hone_code *code, bool is_patched)
{
    OnlineProgress *progress = &online.progress;
    pthread_mutex_lock(&online.results);
    progress->is_patched = is_patched;
    progress->code = code ? code->facts : progress->code;
    for (uint32_t i = 0, size = 0; code && i < code->parts.count && size < sizeof progress->modules;
         i++) {
        const CodePart *part = &code->parts.items[i];
        size += (uint32_t)snprintf(progress->modules + size, sizeof progress->modules - size,
                                   "%s%u in %s", i ? ", " : "", part->function_count,
                                   basename(part->module->sighting.path));
    }
    pthread_mutex_unlock(&online.results);
}

static bool settle_patches(Loop *loop)
{
    if (loop->resting == online.patched)
        return true;
    note_progress(patches, += online.patched != NULL);
    loop->resting = online.patched;
    show_code(online.patched, online.patched);
    return steering_rest(&online.steering, online.patched ? online.patched->plain : NULL);
}

static uint64_t latest_work(const OnlineModule *module)
{
    return module->latest.modules.count ? module->latest.modules.items->instructions_run : 0;
}

static int compare_latest_work(const void *left, const void *right)
{
    return compare_numbers(latest_work(*(OnlineModule *const *)right),
                           latest_work(*(OnlineModule *const *)left));
}

static void watch_every(Loop *loop, uint64_t interval)
{
    loop->watch_interval = MIN(interval, CALM_WATCH);
    steering_check_every(&online.steering, loop->watch_interval);
}

static bool observe(Loop *loop)
{
    double seconds = online.observation;
    online.observation = 0;
    loop->is_engaged = true;
    note_progress(activity, = ONLINE_OBSERVING);
    bool goes_on = look_around(loop) && observe_program(seconds) && look_around(loop);
    note_progress(observations, ++);
    watch_every(loop, KEEN_WATCH);
    Arena scratch = {0};
    __typeof__(online.modules) modules = online.modules;
    vec_keep(&scratch, &modules);
    vec_sort(&modules, compare_latest_work);
    take_samples(&scratch);
    reset_phase();
    VEC_EACH (module, &modules)
        goes_on = goes_on && (!latest_work(*module) ||
                              call_client("callback for counts", tell_of_counts, *module));
    arena_free(&scratch);
    return goes_on && tell_of_hot_heads();
}

static bool hold_trial(Loop *loop)
{
    Verdict verdict = {online.after_trial, online.to_try};
    online.to_try = NULL;
    note_progress(activity, = ONLINE_TRYING);
    if (!try_code(verdict.code, online.trial_seconds))
        return false;
    note_progress(trials, ++);
    if (!loop->resting || loop->resting == verdict.code)
        show_code(verdict.code, loop->resting);
    bool goes_on = !verdict.done || call_client("callback after a trial", tell_of_trial, &verdict);
    note_progress(rollbacks, += online.patched != verdict.code);
    return goes_on && look_around(loop);
}

static bool do_what_was_asked(Loop *loop)
{
    for (bool goes_on = true;;) {
        if (!goes_on || !settle_patches(loop))
            return false;
        hone_code *code = build_code();
        if (!optimizer_goes_on())
            return false;
        if (code)
            goes_on = call_client("callback for new code", tell_of_code, code);
        else if (online.to_try)
            goes_on = hold_trial(loop);
        else if (online.observation > 0)
            goes_on = observe(loop);
        else
            break;
    }
    note_progress(activity, = loop->is_engaged ? ONLINE_WATCHING : ONLINE_WAITING);
    return true;
}

/* A sample can cost a third of a millisecond, so they thin out while the phase lasts. */
static bool watch_phases(Loop *loop)
{
    Arena scratch = {0};
    take_samples(&scratch);
    arena_free(&scratch);
    PhaseNews news = phase_news();
    bool has_changed = news == PHASE_HAS_CHANGED, goes_on = true;
    if (news != NO_PHASE_NEWS)
        watch_every(loop, has_changed ? KEEN_WATCH : 2 * loop->watch_interval);
    for (uint32_t i = 0; has_changed && goes_on && i < online.on_phase_change.count; i++)
        goes_on = call_client("callback for a phase change", call_plain,
                              &online.on_phase_change.items[i]);
    return goes_on;
}

static bool ring_timers(void)
{
    VEC_EACH (timer, &online.timers) {
        uint64_t now = monotonic_nanoseconds();
        if (now < timer->next)
            continue;
        timer->next = now + timer->period;
        if (!call_client("timer", call_plain, timer))
            return false;
    }
    return true;
}

static uint64_t time_to_sleep(void)
{
    uint64_t now = monotonic_nanoseconds(), sleep = LONGEST_SLEEP;
    VEC_EACH (timer, &online.timers)
        sleep = MIN(sleep, timer->next - MIN(timer->next, now));
    return sleep;
}

void run_optimizer(const IndexVec *roots)
{
    Loop loop = {.scout.roots = *roots};
    VEC_EACH (timer, &online.timers)
        timer->next = monotonic_nanoseconds() + timer->period;
    while (steering_sleep(&online.steering, time_to_sleep()) &&
           (monotonic_nanoseconds() < loop.next_look || look_around(&loop)) &&
           watch_phases(&loop) && ring_timers() && do_what_was_asked(&loop))
        continue;
}
