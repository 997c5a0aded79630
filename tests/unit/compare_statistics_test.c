#include <math.h>

#include "compare/statistics.h"
#include "specimen.h"

enum { MOST_PAIRS = 120, TRIALS = 400 };

static const Precision USUAL = {0.01, 0.1};

typedef struct {
    unsigned short seed[3];
    double noise, speed; /* the machine's, which drifts */
} Machine;

/* One run in twenty is disturbed, and takes up to three times as long. */
static double time_run(Machine *machine, double work)
{
    machine->speed = 0.9 * machine->speed + machine->noise * (erand48(machine->seed) - 0.5);
    double jitter = machine->noise * erand48(machine->seed);
    double disturbance = erand48(machine->seed) < 0.05 ? 2 * erand48(machine->seed) : 0;
    return work * exp(machine->speed + jitter) * (1 + disturbance);
}

/* Whichever runs second finds the caches warm. */
static double time_pair(Machine *machine, double ratio)
{
    bool rival_starts = erand48(machine->seed) < 0.5;
    double first = time_run(machine, rival_starts ? ratio : 1);
    double second = (1 - machine->noise / 4) * time_run(machine, rival_starts ? 1 : ratio);
    return rival_starts ? first / second : second / first;
}

typedef struct {
    uint32_t verdicts[SLOWER + 1], pairs, misses;
} Tally;

/* A greedy user ends the run as soon as it shows a difference. */
static Tally run_trials(double ratio, double noise, bool is_greedy)
{
    Machine machine = {{1, 2, 3}, noise, 0};
    Tally tally = {0};
    for (int trial = 0; trial < TRIALS; trial++) {
        double ratios[MOST_PAIRS];
        MedianEstimate estimate;
        uint32_t count = 0;
        do {
            ratios[count++] = time_pair(&machine, ratio);
            estimate = estimate_median(ratios, count, ANY_COUNT);
        } while (count < MOST_PAIRS && !estimate_is_tight(estimate, USUAL) &&
                 !(is_greedy && judge_ratio(estimate) >= FASTER));
        tally.verdicts[judge_ratio(estimate)]++;
        tally.pairs += count;
        tally.misses += ratio < estimate.low || ratio > estimate.high;
    }
    return tally;
}

static void intervals_are_those_of_the_tables(void **state)
{
    (void)state;
    static const struct {
        Sampling sampling;
        uint32_t count, lowest; /* the rank of the interval's low end, or 0 */
    } cases[] = {{COUNT_FIXED_BEFOREHAND, 1, 0},    {COUNT_FIXED_BEFOREHAND, 5, 0},
                 {COUNT_FIXED_BEFOREHAND, 6, 1},    {COUNT_FIXED_BEFOREHAND, 21, 6},
                 {COUNT_FIXED_BEFOREHAND, 100, 40}, {ANY_COUNT, FEWEST_PAIRS - 1, 0},
                 {ANY_COUNT, FEWEST_PAIRS, 1},      {ANY_COUNT, 21, 4}};
    for (size_t i = 0; i < COUNT(cases); i++) {
        double values[MOST_PAIRS];
        uint32_t count = cases[i].count, low = MAX(cases[i].lowest, 1);
        for (uint32_t j = 0; j < count; j++)
            values[j] = count - j;
        MedianEstimate estimate = estimate_median(values, count, cases[i].sampling);
        expect(estimate.is_interval == (cases[i].lowest > 0) && estimate.low == low &&
                   estimate.high == count + 1 - low && estimate.median == (count + 1) / 2.0,
               "case %zu: %g to %g", i, estimate.low, estimate.high);
    }
}

static void equal_times_are_no_difference(void **state)
{
    (void)state;
    double ratios[FEWEST_PAIRS] = {1, 1, 1, 1, 1, 1, 1, 1};
    assert_int_equal(judge_ratio(estimate_median(ratios, 7, ANY_COUNT)), TOO_FEW_PAIRS);
    assert_false(estimate_is_tight(estimate_median(ratios, 7, ANY_COUNT), USUAL));
    assert_int_equal(judge_ratio(estimate_median(ratios, 8, ANY_COUNT)), NO_DIFFERENCE);
    assert_true(estimate_is_tight(estimate_median(ratios, 8, ANY_COUNT), USUAL));
}

static void a_command_is_almost_never_faster_than_itself(void **state)
{
    (void)state;
    static const double noises[] = {0.005, 0.03, 0.2};
    for (size_t i = 0; i < COUNT(noises); i++) {
        Tally tally = run_trials(1, noises[i], false);
        expect(tally.misses <= TRIALS / 50 && tally.verdicts[FASTER] <= TRIALS / 100,
               "noise %g: %u wrong", noises[i], tally.misses);
    }
}

static void stopping_at_will_keeps_the_error_rate(void **state)
{
    (void)state;
    Tally tally = run_trials(1, 0.2, true);
    expect(tally.misses <= TRIALS / 20, "%u wrong", tally.misses);
}

static void real_differences_are_found(void **state)
{
    (void)state;
    static const struct {
        double ratio, noise;
        uint32_t mean_pairs;
    } cases[] = {{0.98, 0.01, 25}, {0.9, 0.2, MOST_PAIRS}, {1.05, 0.03, 80}, {10, 0.2, 20}};
    for (size_t i = 0; i < COUNT(cases); i++) {
        Tally tally = run_trials(cases[i].ratio, cases[i].noise, false);
        uint32_t right = tally.verdicts[cases[i].ratio < 1 ? FASTER : SLOWER];
        expect(right >= TRIALS * 95 / 100 && tally.misses <= TRIALS / 20 &&
                   tally.pairs <= TRIALS * cases[i].mean_pairs,
               "case %zu: %u right, %u missed, %u pairs", i, right, tally.misses,
               tally.pairs / TRIALS);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(intervals_are_those_of_the_tables),
        cmocka_unit_test(equal_times_are_no_difference),
        cmocka_unit_test(a_command_is_almost_never_faster_than_itself),
        cmocka_unit_test(stopping_at_will_keeps_the_error_rate),
        cmocka_unit_test(real_differences_are_found)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
