#include "online/trial.h"

#include <unistd.h>

#include "compare/statistics.h"

enum {
    SLICES_PER_TRIAL = 100,
    SHORTEST_SLICE = 1000000, /* in nanoseconds */
    LONGEST_SLICE = 25000000,
    LEAST_RUNS = 8, /* of a milestone, in a pair of slices */
    BUSY_SHARE = 8, /* of a slice */
    LEAST_PAIRS = 16,
    DEAR_TRIAL = 250000000, /* nanoseconds of hone's own */
    PAIRS_PER_CHOICE = 16,  /* of processes */
};

static const Precision ENOUGH = {.share = 0.015, .of_deviation = 0.5};

typedef struct {
    const hone_code *code;
    uint64_t slice_length, own_time;
    VEC(Slice) controls; /* that wait for their partners */
    VEC(double) ratios;
    Arena arena;
} Trial;

/* Of the times for equal progress. Each milestone has a vote, as some come and go with the work. */
static void add_ratio(Trial *trial, const Slice *control, const Slice *tried)
{
    double ratios[MAX_MILESTONES];
    uint32_t count = 0;
    if (MIN(control->nanoseconds, tried->nanoseconds) < trial->slice_length / BUSY_SHARE)
        return;
    for (uint32_t i = 0; i < MAX_MILESTONES; i++)
        if (control->counts[i] && tried->counts[i] &&
            control->counts[i] + tried->counts[i] >= LEAST_RUNS)
            ratios[count++] = (double)tried->nanoseconds / (double)tried->counts[i] /
                              ((double)control->nanoseconds / (double)control->counts[i]);
    if (count)
        vec_push(&trial->arena, &trial->ratios, estimate_median(ratios, count, ANY_COUNT).median);
}

static void pair_up(Trial *trial, const Slice *slice)
{
    for (uint32_t i = 0; i < trial->controls.count; i++)
        if (trial->controls.items[i].pid == slice->pid) {
            if (slice->arrangement == trial->code->on_trial)
                add_ratio(trial, &trial->controls.items[i], slice);
            trial->controls.items[i] = vec_pop(&trial->controls);
            break;
        }
    if (slice->arrangement == trial->code->control)
        vec_push(&trial->arena, &trial->controls, *slice);
}

static MedianEstimate estimate_ratio(Trial *trial)
{
    uint32_t count;
    const Slice *slices = steering_take_slices(&online.steering, &count, &trial->arena);
    for (uint32_t i = 0; i < count; i++)
        pair_up(trial, &slices[i]);
    return trial->ratios.count
               ? estimate_median(trial->ratios.items, trial->ratios.count, ANY_COUNT)
               : (MedianEstimate){1, 1, 1, false};
}

/* Uneven slices keep the turns from falling in step with the program's own rhythm. */
static bool take_turn(const Trial *trial, const Arrangement *arrangement)
{
    uint64_t length = trial->slice_length;
    return steering_visit(&online.steering, arrangement) &&
           steering_sleep(&online.steering, length * 3 / 4 + (uint64_t)random() % (length / 2));
}

static bool has_milestones(const hone_code *code)
{
    VEC_EACH (part, &code->parts)
        if (part->meter)
            return true;
    return false;
}

/* Thousands of patches make each turn dear. Then it is enough to know which side is faster. */
static bool is_conclusive(const Trial *trial, MedianEstimate ratio)
{
    bool is_dear = process_cpu_time(getpid()) - trial->own_time >= DEAR_TRIAL;
    return trial->ratios.count >= LEAST_PAIRS &&
           (estimate_is_tight(ratio, ENOUGH) ||
            (is_dear && (ratio.high < 1 - ENOUGH.share || ratio.low > 1 - ENOUGH.share)));
}

bool try_code(hone_code *code, double seconds)
{
    uint64_t total = (uint64_t)(seconds * SECOND), end = monotonic_nanoseconds() + total;
    Trial trial = {.code = code,
                   .own_time = process_cpu_time(getpid()),
                   .slice_length =
                       MAX(MIN(total / SLICES_PER_TRIAL, LONGEST_SLICE), SHORTEST_SLICE)};
    bool goes_on = true, is_settled = false;
    for (uint32_t pairs = 0; goes_on && !is_settled; pairs++) {
        if (pairs % PAIRS_PER_CHOICE == 0)
            steering_choose(&online.steering);
        goes_on = take_turn(&trial, code->control) && take_turn(&trial, code->on_trial);
        MedianEstimate ratio = estimate_ratio(&trial);
        is_settled =
            monotonic_nanoseconds() >= end || !has_milestones(code) || is_conclusive(&trial, ratio);
    }
    goes_on = goes_on && steering_visit(&online.steering, NULL);
    MedianEstimate ratio = estimate_ratio(&trial);
    code->facts.is_measured = ratio.is_interval;
    code->facts.gain = ratio.is_interval ? 1 - ratio.median : 0;
    code->facts.least_gain = ratio.is_interval ? 1 - ratio.high : 0;
    code->facts.most_gain = ratio.is_interval ? 1 - ratio.low : 0;
    arena_free(&trial.arena);
    return goes_on;
}
