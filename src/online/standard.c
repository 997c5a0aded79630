#include "online/standard.h"

#include <math.h>
#include <stdlib.h>

static const double TICK = 0.2, SHORTEST_OBSERVATION = 0.002, LONGEST_OBSERVATION = 5;
static const double LEAST_GAIN = 0.01;  /* which a trial's own counters could account for */
static const double LIKELY_GAIN = 0.2;  /* on code that has not been optimized yet */
static const double IDLE_SHARE = 0.02;  /* of the time, for rounds that nothing else justifies */
static const double BETTER_CODE = 1.15; /* than what runs, to be worth a switch */
static const double GOOD_FIT = 0.9;
enum { INSTRUCTIONS_SHARE = 4000000 }; /* a function has at least one in so many */

static StandardSettings settings;

static struct {
    uint32_t rounds;
    bool is_in_round, has_changed;
    double length;                /* of the last observation */
    double own_time, cost;        /* before the last round, and what that cost in all */
    double time, last_tick;       /* the program's */
    double missed;                /* time that went by in code that was not optimized */
    double patience, forced_wait; /* the former grows while rounds follow with no new phase */
} monitor;

static void observe(void)
{
    double length = fmin(hone_program_time() / 2, LONGEST_OBSERVATION);
    monitor.length =
        fmax(settings.every > 0 ? fmin(length, settings.every / 2) : length, SHORTEST_OBSERVATION);
    monitor.own_time = hone_own_time();
    monitor.patience = monitor.has_changed || !monitor.rounds ? 1 : 2 * monitor.patience;
    monitor.rounds++;
    monitor.is_in_round = true;
    monitor.has_changed = false;
    monitor.forced_wait = 0;
    hone_observe(monitor.length);
}

/* Counting, and the trial's turns in the original, cost about half of an observation's length. */
static void end_round(void)
{
    monitor.is_in_round = false;
    monitor.cost = hone_own_time() - monitor.own_time + monitor.length / 2;
    monitor.time = monitor.last_tick = hone_program_time();
    monitor.missed = 0;
}

/* A round is due once it would have paid for itself by now. */
static bool is_round_due(void)
{
    double now = hone_program_time(), price = monitor.cost * monitor.patience;
    const hone_code *code = hone_patched_code();
    if (code)
        monitor.missed += (now - monitor.last_tick) * (1 - hone_code_describe(code).fit);
    monitor.last_tick = now;
    return !hone_cache_is_full() &&
           (monitor.missed * LIKELY_GAIN >= price ||
            ((monitor.has_changed || !code) && (now - monitor.time) * IDLE_SHARE >= price));
}

static double tick_length(void)
{
    return settings.every > 0 ? fmin(settings.every, TICK) : TICK;
}

static void at_tick(void)
{
    if (monitor.is_in_round)
        end_round();
    monitor.forced_wait += tick_length();
    if (monitor.rounds
            ? is_round_due() || (settings.every > 0 && monitor.forced_wait >= settings.every)
            : hone_program_time() >= settings.after)
        observe();
}

static void note_phase_change(void)
{
    monitor.has_changed = true;
    monitor.patience = 1;
}

static void generate_hot_functions(hone_module *module)
{
    uint64_t all = 0;
    hone_hot_function function;
    for (size_t i = 0; (function = hone_module_hot_function(module, i)).address; i++) {
        all += function.instructions;
        if (function.instructions < all / INSTRUCTIONS_SHARE)
            break;
        hone_generate_function(module, function.address, NULL);
    }
}

static int compare_heat(const void *left, const void *right)
{
    const hone_piece *a = left, *b = right;
    double first = (double)a->instructions * (double)b->hot_bytes,
           second = (double)b->instructions * (double)a->hot_bytes;
    return first != second ? (first < second) - (first > second)
                           : (a->address > b->address) - (a->address < b->address);
}

static int compare_addresses(const void *left, const void *right)
{
    const hone_piece *a = left, *b = right;
    return (a->address > b->address) - (a->address < b->address);
}

static void place(hone_module *module, hone_piece *pieces, size_t count)
{
    (void)module;
    qsort(pieces, count, sizeof *pieces,
          settings.placement == PLACE_BY_HEAT ? compare_heat : compare_addresses);
}

/* Forced rounds may be too short to measure anything. */
static bool pays(hone_code_facts facts)
{
    return facts.is_measured ? facts.gain > LEAST_GAIN : settings.every > 0;
}

static double worth(const hone_code *code)
{
    hone_code_facts facts = code ? hone_code_describe(code) : (hone_code_facts){0};
    return code && !facts.is_retired && pays(facts) ? fmax(facts.gain, LEAST_GAIN) * facts.fit : 0;
}

static void judge(hone_code *code)
{
    if (pays(hone_code_describe(code)))
        hone_patch(code);
    else if (code == hone_patched_code())
        hone_unpatch();
}

static void put_on_trial(hone_code *code)
{
    double length = fmin(hone_program_time(), 2 * LONGEST_OBSERVATION);
    hone_try(code, settings.every > 0 ? fmin(length, settings.every) : length, judge);
}

/* Gains from different phases do not compare well, so only a full cache makes do with a poor fit.
 */
static void return_to_best_code(void)
{
    hone_code *patched = hone_patched_code(), *best = patched, *code;
    bool is_full = hone_cache_is_full();
    if (!is_full && patched && hone_code_describe(patched).fit >= GOOD_FIT)
        return;
    for (size_t i = 0; (code = hone_code_at(i)); i++)
        if ((is_full || hone_code_describe(code).fit >= GOOD_FIT) && worth(code) > worth(best))
            best = code;
    if (worth(best) > worth(patched) * BETTER_CODE)
        hone_patch(best);
}

static void mind_full_cache(void)
{
    static bool was_full;
    if (hone_cache_is_full() && !was_full)
        return_to_best_code();
    was_full = hone_cache_is_full();
}

void start_standard_parts(unsigned parts, StandardSettings given)
{
    settings = given;
    if (parts & HONE_MONITOR) {
        hone_on_timer(tick_length(), at_tick);
        hone_on_phase_change(note_phase_change);
    }
    if (parts & HONE_GENERATOR)
        hone_on_counts(generate_hot_functions);
    if (parts & HONE_CACHE_MANAGER) {
        hone_on_code(put_on_trial);
        hone_on_phase_change(return_to_best_code);
        hone_on_timer(TICK, mind_full_cache);
    }
    if ((parts & HONE_CACHE_MANAGER) && settings.placement != PLACE_BY_CALLS)
        hone_on_placement(place);
}
