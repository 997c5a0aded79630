#include "profile/scale.h"

#include "profile/counts.h"
#include "profile/paths.h"
#include "profile/totals.h"

/* The counts of a series are in order of address, and each series has a remainder of its own. */
typedef enum { SAMPLES, BRANCHES, RANGES, FRAMES, SAMPLE_TOTAL, ALONE, SERIES_COUNT } Series;

typedef struct Scaling Scaling;

struct Scaling {
    uint64_t (*apply)(Scaling *scaling, Series series, uint64_t count);
    uint64_t number;
    uint64_t remainders[SERIES_COUNT];
    bool is_saturated;
};

static uint64_t multiply(Scaling *scaling, Series series, uint64_t count)
{
    (void)series;
    return count_product(count, scaling->number);
}

static uint64_t divide(Scaling *scaling, Series series, uint64_t count)
{
    uint64_t divisor = scaling->number;
    if (series == ALONE)
        return count_quotient(count, divisor);
    count += scaling->remainders[series];
    scaling->remainders[series] = count % divisor;
    return count / divisor;
}

static uint64_t notice_saturation(Scaling *scaling, Series series, uint64_t count)
{
    (void)series;
    scaling->is_saturated |= count == MAX_COUNT;
    return count;
}

static void scale(Scaling *scaling, Series series, uint64_t *count)
{
    *count = scaling->apply(scaling, series, *count);
}

static void start_series(Scaling *scaling)
{
    for (Series series = SAMPLES; series < SERIES_COUNT; series++)
        scaling->remainders[series] = scaling->number / 2;
}

/* Drops the items whose count comes to zero. */
#define SCALE_SERIES(scaling, series, vec)                                                         \
    do {                                                                                           \
        uint32_t kept = 0;                                                                         \
        VEC_EACH (item, vec) {                                                                     \
            scale(scaling, series, &item->count);                                                  \
            if (item->count > 0)                                                                   \
                (vec)->items[kept++] = *item;                                                      \
        }                                                                                          \
        (vec)->count = kept;                                                                       \
    } while (0)

static void scale_function(Scaling *scaling, ProfileFunction *function)
{
    scale(scaling, ALONE, &function->calls);
    VEC_EACH (block, &function->blocks)
        scale(scaling, ALONE, &block->count);
    VEC_EACH (edge, &function->edges)
        scale(scaling, ALONE, &edge->count);
    VEC_EACH (target, &function->targets)
        scale(scaling, ALONE, &target->count);
    VEC_EACH (path, &function->paths)
        scale(scaling, ALONE, &path->count);
    paths_sort(function);
    VEC_EACH (move, &function->moves) {
        scale(scaling, ALONE, &move->kept);
        scale(scaling, ALONE, &move->moved);
    }
    SCALE_SERIES(scaling, SAMPLES, &function->samples);
    SCALE_SERIES(scaling, BRANCHES, &function->branches);
    SCALE_SERIES(scaling, RANGES, &function->ranges);
    total_function(function);
}

static void scale_module(Scaling *scaling, ProfileModule *module)
{
    start_series(scaling);
    scale(scaling, ALONE, &module->runs);
    scale(scaling, SAMPLE_TOTAL, &module->sample_count);
    if (module->mode == PROFILE_COVER)
        return;
    VEC_EACH (function, &module->functions)
        scale_function(scaling, function);
    total_module(module);
}

void profile_multiply(Profile *profile, uint64_t factor)
{
    Scaling scaling = {multiply, .number = factor};
    VEC_EACH (module, &profile->modules)
        scale_module(&scaling, module);
    VEC_EACH (frame, &profile->frames)
        scale(&scaling, FRAMES, &frame->count);
}

static int compare_places(const void *left, const void *right)
{
    const ProfileFrame *a = *(ProfileFrame *const *)left, *b = *(ProfileFrame *const *)right;
    int order = compare_numbers(a->module, b->module);
    if (order == 0)
        order = compare_numbers(a->address, b->address);
    return order ? order : compare_numbers(a->caller, b->caller);
}

/* In the order of the samples, so that both are rounded the same way. */
static void divide_frames(Scaling *scaling, Profile *profile)
{
    Arena scratch = {0};
    VEC(ProfileFrame *) order = {0};
    VEC_EACH (frame, &profile->frames)
        vec_push(&scratch, &order, frame);
    vec_sort(&order, compare_places);
    for (uint32_t i = 0; i < order.count; i++) {
        if (i == 0 || order.items[i]->module != order.items[i - 1]->module)
            start_series(scaling);
        scale(scaling, FRAMES, &order.items[i]->count);
    }
    arena_free(&scratch);
}

void profile_divide(Profile *profile, uint64_t divisor)
{
    Scaling scaling = {divide, .number = divisor};
    VEC_EACH (module, &profile->modules)
        scale_module(&scaling, module);
    divide_frames(&scaling, profile);
}

bool profile_mark_saturated(Profile *profile)
{
    bool any = false;
    VEC_EACH (module, &profile->modules) {
        Scaling scaling = {.apply = notice_saturation};
        scale_module(&scaling, module);
        module->counts_lost |= scaling.is_saturated;
        any |= scaling.is_saturated;
    }
    return any;
}
