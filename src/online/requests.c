/* requests.c - the API's calls for the monitor and the cache manager. They only take note; the loop
 * in loop.c does the work. */
#include <math.h>

#include "api/refusal.h"
#include "host/host.h"
#include "online/fit.h"
#include "online/wishes.h"

static const double SHORTEST_TIME = 1e-3, LONGEST_TIME = 86400;

static double checked_seconds(double seconds, const char *function)
{
    if (!(seconds >= 0))
        host_misuse(function, "%g is no number of seconds", seconds);
    return fmin(fmax(seconds, SHORTEST_TIME), LONGEST_TIME);
}

static void add_listener(Listeners *listeners, hone_routine callback, uint64_t period,
                         const char *function)
{
    require_optimizer_start(function);
    if (!callback)
        host_misuse(function, "the callback is NULL");
    vec_push(&online.arena, listeners, (Listener){callback, period, 0});
}

void hone_on_timer(double seconds, void (*callback)(void))
{
    add_listener(&online.timers, callback, (uint64_t)(checked_seconds(seconds, __func__) * SECOND),
                 __func__);
}

void hone_on_phase_change(void (*callback)(void))
{
    add_listener(&online.on_phase_change, callback, 0, __func__);
}

void hone_on_counts(void (*callback)(hone_module *module))
{
    add_listener(&online.on_counts, (hone_routine)callback, 0, __func__);
}

void hone_on_threshold(uint64_t runs, void (*callback)(hone_block *head))
{
    add_listener(&online.on_threshold, (hone_routine)callback, runs, __func__);
}

void hone_on_placement(void (*callback)(hone_module *module, hone_piece *pieces, size_t count))
{
    add_listener(&online.on_placement, (hone_routine)callback, 0, __func__);
}

void hone_on_code(void (*callback)(hone_code *code))
{
    add_listener(&online.on_code, (hone_routine)callback, 0, __func__);
}

void hone_count_paths(void)
{
    require_optimizer_start(__func__);
    online.counts_paths = true;
}

void hone_observe(double seconds)
{
    require_optimizer_callback(__func__);
    online.observation = checked_seconds(seconds, __func__);
}

double hone_program_time(void)
{
    return online_progress().program_time;
}

double hone_own_time(void)
{
    return online_progress().own_time;
}

static void check_code(const hone_code *code, const char *function)
{
    VEC_EACH (known, &online.codes)
        if (*known == code)
            return;
    host_misuse(function, code ? "what it was given is no hone_code" : "the hone_code is NULL");
}

static bool can_run(const hone_code *code, const char *function)
{
    require_optimizer_callback(function);
    check_code(code, function);
    return !code->facts.is_retired || refuse("the code has been retired by hone_flush");
}

bool hone_patch(hone_code *code)
{
    if (!can_run(code, __func__))
        return false;
    online.patched = code;
    return true;
}

void hone_unpatch(void)
{
    require_optimizer_callback(__func__);
    online.patched = NULL;
}

hone_code *hone_patched_code(void)
{
    return online.patched;
}

void hone_flush(void)
{
    require_no_build(__func__);
    online.patched = online.to_try = NULL;
    VEC_EACH (code, &online.codes)
        (*code)->facts.is_retired = true;
    VEC_EACH (module, &online.modules)
        forget_wishes(*module);
}

bool hone_try(hone_code *code, double seconds, void (*done)(hone_code *code))
{
    if (!can_run(code, __func__))
        return false;
    if (online.to_try)
        return refuse("a trial has been asked for already");
    online.trial_seconds = checked_seconds(seconds, __func__);
    online.to_try = code;
    online.after_trial = done;
    return true;
}

hone_code *hone_code_at(size_t index)
{
    return index < online.codes.count ? online.codes.items[index] : NULL;
}

hone_code_facts hone_code_describe(const hone_code *code)
{
    check_code(code, __func__);
    hone_code_facts facts = code->facts;
    facts.fit = fit_of(code);
    return facts;
}

bool hone_cache_is_full(void)
{
    return online.is_full;
}
