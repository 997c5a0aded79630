#include "report/contest_output.h"

#include <math.h>
#include <sys/wait.h>

#include "report/json_writer.h"
#include "report/names.h"
#include "report/numbers.h"

static const char *const VERDICTS[] = {[TOO_FEW_PAIRS] = "too few pairs",
                                       [NO_DIFFERENCE] = "no difference",
                                       [FASTER] = "faster",
                                       [SLOWER] = "slower"};

/* The other clock is mentioned only if it tells another story by this much. */
static const double NOTABLE_RATIO = 1.05;

enum { KILLED_BY_SIGNAL = 128 };

typedef struct {
    double mean, deviation, least, most;
    RunCost typical; /* the mean times, and the largest peak */
} Spread;

static Spread spread_of(const Contender *contender, ContestClock clock)
{
    Spread spread = {.least = INFINITY};
    double count = contender->costs.count, squares = 0;
    VEC_EACH (cost, &contender->costs) {
        double seconds = cost_seconds(*cost, clock);
        spread.mean += seconds / count;
        spread.least = fmin(spread.least, seconds);
        spread.most = fmax(spread.most, seconds);
        spread.typical.user += cost->user / count;
        spread.typical.system += cost->system / count;
        spread.typical.peak_bytes = MAX(spread.typical.peak_bytes, cost->peak_bytes);
    }
    VEC_EACH (cost, &contender->costs)
        squares += pow(cost_seconds(*cost, clock) - spread.mean, 2);
    spread.deviation = sqrt(squares / fmax(count - 1, 1));
    return spread;
}

static const char *verdict_by(const Contest *contest, uint32_t index, ContestClock clock,
                              Arena *arena)
{
    MedianEstimate ratio = contest_ratio(contest, index, clock);
    SpeedVerdict verdict = judge_ratio(ratio);
    const char *name = contest->contenders[index].name, *baseline = contest->contenders[0].name;
    const char *time = clock == WALL_CLOCK ? "wall time" : "CPU time";
    const char *figures =
        arena_printf(arena, "ratio %.3f, %s %.3f to %.3f", ratio.median,
                     ratio.is_interval ? "95% interval" : "range", ratio.low, ratio.high);
    if (verdict == TOO_FEW_PAIRS)
        return arena_printf(arena, "too few pairs to judge the %s of %s against %s (%s)", time,
                            name, baseline, figures);
    if (verdict == NO_DIFFERENCE)
        return arena_printf(arena, "no difference in %s between %s and %s (%s)", time, name,
                            baseline, figures);
    double factor = fmax(ratio.median, 1 / ratio.median);
    const char *amount = factor >= 2
                             ? arena_printf(arena, "a factor of %.1f in", factor)
                             : arena_printf(arena, "%.1f%% %s", 100 * fabs(ratio.median - 1),
                                            verdict == FASTER ? "less" : "more");
    return arena_printf(arena, "%s is %s than %s: %s %s (%s)", name, VERDICTS[verdict], baseline,
                        amount, time, figures);
}

const char *describe_verdict(const Contest *contest, uint32_t index, Arena *arena)
{
    return verdict_by(contest, index, contest->rules.clock, arena);
}

static const char *what_agreed(const Contest *contest)
{
    bool has_output = !contest->rules.ignores_output && !contest->output_varies;
    if (contest->rules.ignores_status)
        return has_output ? "the output agreed in every run" : "nothing else was compared";
    return has_output ? "output and status agreed in every run"
                      : "the status agreed in every run, and the output was not compared";
}

const char *describe_contest(const Contest *contest, Arena *arena)
{
    static const char *const ends[] = {[STILL_RUNNING] = "",
                                       [IS_TIGHT] = ", until the interval was tight",
                                       [AT_PAIR_LIMIT] = ", which is the limit",
                                       [AT_TIME_LIMIT] = ", until the time limit",
                                       [INTERRUPTED] = ", until interrupted"};
    bool went_as_planned = contest->rules.is_fixed && contest->end == AT_PAIR_LIMIT;
    return arena_printf(arena, "%s%s; %s",
                        counted(arena, contest->pairs, contest->count > 1 ? "pair" : "run"),
                        went_as_planned ? "" : ends[contest->end], what_agreed(contest));
}

static const char *duration(double seconds, Arena *arena)
{
    return seconds >= 1 ? arena_printf(arena, "%.3f s", seconds)
                        : arena_printf(arena, "%.*f ms", seconds < 0.01 ? 2 : 1, 1000 * seconds);
}

static void print_times(const Contest *contest, uint32_t index, Arena *arena, FILE *out)
{
    const Contender *contender = &contest->contenders[index];
    Spread cpu = spread_of(contender, CPU_CLOCK), wall = spread_of(contender, WALL_CLOCK);
    fprintf(out, "%s: %s\n", display_text(arena, contender->name),
            display_text(arena, contender->text));
    fprintf(out, "  CPU time     %10s  (%s to %s; %.0f%% in the kernel)\n",
            duration(contest_seconds(contest, index, CPU_CLOCK).median, arena),
            duration(cpu.least, arena), duration(cpu.most, arena),
            100 * cpu.typical.system / cpu.mean);
    if (!contest->rules.together)
        fprintf(out, "  wall time    %10s  (%s to %s)\n",
                duration(contest_seconds(contest, index, WALL_CLOCK).median, arena),
                duration(wall.least, arena), duration(wall.most, arena));
    fprintf(out, "  peak memory  %7.1f MB\n", (double)cpu.typical.peak_bytes / (1 << 20));
}

/* As for commands that wait, or that use several cores. */
static bool wall_time_says_otherwise(const Contest *contest, uint32_t index)
{
    MedianEstimate wall = contest_ratio(contest, index, WALL_CLOCK);
    return !contest->rules.together &&
           (wall.low > NOTABLE_RATIO || wall.high < 1 / NOTABLE_RATIO) &&
           judge_ratio(wall) != judge_ratio(contest_ratio(contest, index, contest->rules.clock));
}

void print_contest(const Contest *contest, FILE *out)
{
    Arena arena = {0};
    for (uint32_t i = 0; i < contest->count; i++)
        print_times(contest, i, &arena, out);
    fprintf(out, "\n%s\n", describe_contest(contest, &arena));
    for (uint32_t i = 1; i < contest->count; i++) {
        fprintf(out, "%s\n", display_text(&arena, describe_verdict(contest, i, &arena)));
        if (wall_time_says_otherwise(contest, i))
            fprintf(out, "  but with --wall, %s\n",
                    display_text(&arena, verdict_by(contest, i, WALL_CLOCK, &arena)));
    }
    arena_free(&arena);
}

static void put_clock(JsonWriter *json, const char *key, const Contest *contest, uint32_t index,
                      ContestClock clock)
{
    Spread spread = spread_of(&contest->contenders[index], clock);
    MedianEstimate ratio = contest_ratio(contest, index, clock);
    begin_object(json, key);
    put_number(json, "median", contest_seconds(contest, index, clock).median);
    put_number(json, "mean", spread.mean);
    put_number(json, "deviation", spread.deviation);
    put_number(json, "min", spread.least);
    put_number(json, "max", spread.most);
    put_number(json, "ratio", ratio.median);
    put_number(json, "low", ratio.low);
    put_number(json, "high", ratio.high);
    begin_array(json, "times");
    VEC_EACH (cost, &contest->contenders[index].costs)
        put_number(json, NULL, cost_seconds(*cost, clock));
    end_array(json);
    end_object(json);
}

static void put_contender(JsonWriter *json, const Contest *contest, uint32_t index)
{
    const Contender *contender = &contest->contenders[index];
    RunCost typical = spread_of(contender, CPU_CLOCK).typical;
    SpeedVerdict verdict = judge_ratio(contest_ratio(contest, index, contest->rules.clock));
    int status = contender->status;
    json->line_break = "\n  ";
    begin_object(json, NULL);
    put_raw(json, "name", contender->name);
    put_raw(json, "command", contender->text);
    put_raw(json, "verdict", index ? VERDICTS[verdict] : NULL);
    put_count(json, "status",
              WIFSIGNALED(status) ? KILLED_BY_SIGNAL + WTERMSIG(status) : WEXITSTATUS(status));
    put_count(json, "peak_bytes", typical.peak_bytes);
    put_number(json, "user", typical.user);
    put_number(json, "system", typical.system);
    put_clock(json, "cpu", contest, index, CPU_CLOCK);
    if (contest->rules.together)
        put_null(json, "wall");
    else
        put_clock(json, "wall", contest, index, WALL_CLOCK);
    end_object(json);
}

void print_contest_json(const Contest *contest, FILE *out)
{
    static const char *const ends[] = {[IS_TIGHT] = "precision",
                                       [AT_PAIR_LIMIT] = "pairs",
                                       [AT_TIME_LIMIT] = "time",
                                       [INTERRUPTED] = "signal"};
    JsonWriter json = {0};
    begin_object(&json, NULL);
    put_count(&json, "pairs", contest->pairs);
    put_raw(&json, "ended_by", ends[contest->end]);
    put_raw(&json, "clock", contest->rules.clock == WALL_CLOCK ? "wall" : "cpu");
    put_raw(&json, "output",
            contest->rules.ignores_output ? "ignored"
            : contest->output_varies      ? "varies"
                                          : "same");
    begin_array(&json, "commands");
    for (uint32_t i = 0; i < contest->count; i++)
        put_contender(&json, contest, i);
    end_array(&json);
    finish_json(&json, out);
}
