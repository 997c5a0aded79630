#include "compare/contest.h"

#include <math.h>
#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

/* The shell's statuses for a command that it could not start. */
enum { NOT_EXECUTABLE = 126, NOT_FOUND = 127 };

/* Before another output counts as a disagreement, the baseline has to repeat its own this often. */
enum { CONFIRMATIONS = 3 };

enum { MAX_LANES = 16 };

typedef struct {
    Contest *contest;
    RunLimits limits;
    int cores[MAX_LANES]; /* a lane has a round at a time */
    uint32_t lane_count;
    RunResult *results; /* by lane, then by contender */
    RunResult expected; /* the baseline's first */
    bool has_told_of_processes;
} Referee;

double cost_seconds(RunCost cost, ContestClock clock)
{
    return fmax(clock == WALL_CLOCK ? cost.wall : cost.user + cost.system, 1e-6);
}

static MedianEstimate estimate(const Contest *contest, uint32_t index, ContestClock clock,
                               bool is_ratio)
{
    const RunCost *own = contest->contenders[index].costs.items;
    const RunCost *baseline = contest->contenders[0].costs.items;
    double *values = heap_resize(NULL, contest->pairs, sizeof *values);
    for (uint32_t i = 0; i < contest->pairs; i++)
        values[i] = cost_seconds(own[i], clock) / (is_ratio ? cost_seconds(baseline[i], clock) : 1);
    bool went_as_planned = contest->rules.is_fixed && contest->end == AT_PAIR_LIMIT;
    MedianEstimate result = estimate_median(values, contest->pairs,
                                            went_as_planned ? COUNT_FIXED_BEFOREHAND : ANY_COUNT);
    free(values);
    return result;
}

MedianEstimate contest_seconds(const Contest *contest, uint32_t index, ContestClock clock)
{
    return estimate(contest, index, clock, false);
}

MedianEstimate contest_ratio(const Contest *contest, uint32_t index, ContestClock clock)
{
    return estimate(contest, index, clock, true);
}

static bool prepare(Referee *referee, const Contender *contender, uint32_t round, Error *err)
{
    if (!contender->preparation)
        return true;
    RunOrder order = {contender->preparation, NULL, "/dev/null", round, ANY_CORE, true};
    RunResult result;
    return run_at_once(&order, &(RunResult *){&result}, 1, &referee->limits, err) &&
           (result.status == 0 || error_set(err, "the command that prepares %s %s", contender->name,
                                            describe_ending(&result, &referee->contest->arena)));
}

static RunOrder order_for(const Contest *contest, const Contender *contender, uint32_t round,
                          int core)
{
    return (RunOrder){
        contender->words, contender->stand_ins, contest->rules.input, round, core, false};
}

static bool run_alone(Referee *referee, uint32_t index, uint32_t round, RunResult *result,
                      Error *err)
{
    const Contender *contender = &referee->contest->contenders[index];
    RunOrder order = order_for(referee->contest, contender, round, referee->cores[0]);
    return prepare(referee, contender, round, err) &&
           run_at_once(&order, &result, 1, &referee->limits, err);
}

static void shuffle(uint32_t *order, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++) {
        uint32_t place = arc4random_uniform(i + 1);
        order[i] = place < i ? order[place] : i;
        order[place] = i;
    }
}

static bool run_in_turn(Referee *referee, uint32_t round, Error *err)
{
    uint32_t order[MAX_CONTENDERS], count = referee->contest->count;
    shuffle(order, count);
    for (uint32_t i = 0; i < count; i++)
        if (!run_alone(referee, order[i], round, &referee->results[order[i]], err))
            return false;
    return true;
}

static bool run_together(Referee *referee, uint32_t round, uint32_t lanes, Error *err)
{
    const Contest *contest = referee->contest;
    RunOrder orders[MAX_LANES * MAX_CONTENDERS];
    RunResult *results[MAX_LANES * MAX_CONTENDERS];
    uint32_t order[MAX_CONTENDERS], count = contest->count, total = 0;
    for (uint32_t lane = 0; lane < lanes; lane++) {
        shuffle(order, count);
        for (uint32_t i = 0; i < count; i++, total++) {
            const Contender *contender = &contest->contenders[order[i]];
            if (!prepare(referee, contender, round + lane, err))
                return false;
            orders[total] = order_for(contest, contender, round + lane, referee->cores[lane]);
            results[total] = &referee->results[lane * count + order[i]];
        }
    }
    return run_at_once(orders, results, total, &referee->limits, err);
}

static bool check_status(Referee *referee, uint32_t index, const RunResult *result, Error *err)
{
    Contest *contest = referee->contest;
    const char *name = contest->contenders[index].name;
    int status = contest->contenders[index].status = result->status;
    bool never_ran = WEXITSTATUS(status) == NOT_FOUND || WEXITSTATUS(status) == NOT_EXECUTABLE;
    if (contest->rules.ignores_status)
        return true;
    if (status == referee->expected.status)
        return (WIFEXITED(status) && !never_ran) ||
               error_set(err, "%s %s", name, describe_ending(result, &contest->arena));
    contest->disagrees = index > 0;
    return error_set(err, "the status differs: %s %s, and %s %s", name,
                     describe_ending(result, &contest->arena),
                     index ? contest->contenders[0].name : "in another run it",
                     describe_ending(&referee->expected, &contest->arena));
}

static bool has_same_output(const RunResult *a, const RunResult *b)
{
    return a->output_size == b->output_size && a->output_hash == b->output_hash;
}

static bool is_cut_short(const Referee *referee)
{
    return referee->limits.end_signal || referee->limits.is_late;
}

static bool check_printed(Referee *referee, uint32_t index, const RunResult *result, Error *err)
{
    Contest *contest = referee->contest;
    const char *baseline = contest->contenders[0].name;
    if (contest->rules.ignores_output || contest->output_varies ||
        has_same_output(result, &referee->expected))
        return true;
    RunResult again = index ? referee->expected : *result;
    for (int i = 0; i < CONFIRMATIONS && has_same_output(&again, &referee->expected); i++) {
        if (run_alone(referee, 0, contest->rules.warmups + contest->pairs, &again, err))
            continue;
        if (!is_cut_short(referee))
            return false;
        break; /* Nothing has cleared the other output. */
    }
    if (has_same_output(&again, &referee->expected)) {
        contest->disagrees = true;
        return error_set(err, "the output of %s differs from that of %s: %s",
                         contest->contenders[index].name, baseline,
                         describe_other_output(result, &referee->expected, &contest->arena));
    }
    contest->output_varies = true;
    contest->notify(arena_printf(
        &contest->arena, "the output of %s varies from run to run (%s), so none is compared",
        baseline, describe_other_output(&again, &referee->expected, &contest->arena)));
    return true;
}

static bool check_round(Referee *referee, const RunResult *results, Error *err)
{
    Contest *contest = referee->contest;
    bool is_first = !referee->expected.is_complete;
    if (is_first)
        referee->expected = results[0];
    for (uint32_t i = 0; i < contest->count; i++) {
        if (!check_status(referee, i, &results[i], err) ||
            !check_printed(referee, i, &results[i], err))
            return false;
        if (results[i].left_processes && !referee->has_told_of_processes)
            contest->notify(arena_printf(&contest->arena,
                                         "%s leaves processes running; a second after it ends, "
                                         "they no longer count, and all but daemons are killed",
                                         contest->contenders[i].name));
        referee->has_told_of_processes |= results[i].left_processes;
    }
    if (is_first && results->status && !contest->rules.ignores_status)
        contest->notify(arena_printf(&contest->arena, "each command %s; going on all the same",
                                     describe_ending(results, &contest->arena)));
    return true;
}

static bool play_rounds(Referee *referee, uint32_t round, uint32_t lanes, Error *err)
{
    Contest *contest = referee->contest;
    if (contest->rules.together ? !run_together(referee, round, lanes, err)
                                : !run_in_turn(referee, round, err))
        return false;
    for (uint32_t lane = 0; lane < lanes; lane++) {
        const RunResult *results = &referee->results[lane * contest->count];
        if (!check_round(referee, results, err))
            return false;
        if (round < contest->rules.warmups)
            continue;
        for (uint32_t i = 0; i < contest->count; i++)
            vec_push(&contest->arena, &contest->contenders[i].costs, results[i].cost);
        contest->pairs++;
    }
    return true;
}

/* A lone command has no ratio, so its time has to be tight. */
static bool all_are_tight(const Contest *contest)
{
    const ContestRules *rules = &contest->rules;
    if (contest->count == 1)
        return estimate_is_tight(contest_seconds(contest, 0, rules->clock),
                                 (Precision){rules->precision.share, 0});
    for (uint32_t i = 1; i < contest->count; i++)
        if (!estimate_is_tight(contest_ratio(contest, i, rules->clock), rules->precision))
            return false;
    return true;
}

/* By what the last round took, the lanes may fill half of the memory. */
static uint32_t lanes_that_fit(const Referee *referee)
{
    uint64_t bytes = 0, room = (uint64_t)sysconf(_SC_PHYS_PAGES) * PAGE_BYTES / 2;
    for (uint32_t i = 0; i < referee->contest->count; i++)
        bytes += referee->results[i].cost.peak_bytes;
    return bytes ? MAX(1, MIN(referee->lane_count, room / bytes)) : 1;
}

static bool play(Referee *referee, double deadline, Error *err)
{
    Contest *contest = referee->contest;
    const ContestRules *rules = &contest->rules;
    for (uint32_t round = 0; round < rules->warmups; round++)
        if (!play_rounds(referee, round, 1, err))
            return false;
    /* A look sorts all the pairs, so looks grow rarer. */
    for (uint32_t next_look = 0; contest->end == STILL_RUNNING;) {
        uint32_t lanes = lanes_that_fit(referee);
        lanes = MIN(lanes, rules->max_pairs - contest->pairs);
        if (!play_rounds(referee, rules->warmups + contest->pairs, lanes, err))
            return false;
        bool looks = contest->pairs >= next_look;
        if (looks)
            next_look = contest->pairs + contest->pairs / 50;
        if (looks && contest->progress)
            contest->progress(contest);
        if (looks && !rules->is_fixed && all_are_tight(contest))
            contest->end = IS_TIGHT;
        else if (contest->pairs == rules->max_pairs)
            contest->end = AT_PAIR_LIMIT;
        else if (contest->pairs >= FEWEST_PAIRS && monotonic_seconds() >= deadline)
            contest->end = AT_TIME_LIMIT;
    }
    return true;
}

static void choose_lanes(Referee *referee)
{
    cpu_set_t allowed;
    if (referee->contest->rules.together && sched_getaffinity(0, sizeof allowed, &allowed) == 0)
        for (int core = 0; core < CPU_SETSIZE && referee->lane_count < MAX_LANES; core++)
            if (CPU_ISSET(core, &allowed))
                referee->cores[referee->lane_count++] = core;
    if (referee->lane_count == 0)
        referee->cores[referee->lane_count++] = ANY_CORE;
}

bool contest_run(Contest *contest, Error *err)
{
    double deadline = monotonic_seconds() + contest->rules.seconds;
    Referee referee = {.contest = contest,
                       .limits.deadline = contest->rules.is_strict ? deadline : INFINITY};
    choose_lanes(&referee);
    referee.results = arena_array(&contest->arena, RunResult, referee.lane_count * contest->count);
    sigset_t before;
    hold_end_signals(&before);
    bool ok = play(&referee, deadline, err);
    sigprocmask(SIG_SETMASK, &before, NULL);
    contest->end_signal = referee.limits.end_signal;
    if (contest->disagrees || !is_cut_short(&referee))
        return ok;
    contest->end = contest->end_signal ? INTERRUPTED : AT_TIME_LIMIT;
    return contest->pairs ||
           error_set(err, "%s before one round was timed",
                     contest->end_signal ? "interrupted" : "the time limit was reached");
}
