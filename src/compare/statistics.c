#include "compare/statistics.h"

#include <math.h>
#include <stdlib.h>

static const double ERROR_RATE = 0.05;

static int compare_reals(const void *a, const void *b)
{
    double first = *(const double *)a, second = *(const double *)b;
    return (first > second) - (first < second);
}

static double chance_of_heads(uint32_t heads, uint32_t tosses)
{
    return exp(lgamma(tosses + 1.0) - lgamma(heads + 1.0) - lgamma(tosses - heads + 1.0) -
               tosses * M_LN2);
}

/* The true median has at least this many of the values on each side.
 *
 * For a fixed count, that is the sign test. Otherwise, a coin of unknown bias gives each number of
 * heads the chance 1 / (count + 1). Its ratio to a fair coin's chance is a martingale, so by
 * Ville's inequality it reaches 1 / ERROR_RATE, at any count at all, with a chance of ERROR_RATE at
 * most. */
static uint32_t fewest_on_a_side(uint32_t count, Sampling sampling)
{
    double tail = 0;
    for (uint32_t heads = 0;; heads++) {
        double chance = chance_of_heads(heads, count);
        tail += chance;
        if ((sampling == ANY_COUNT ? chance * (count + 1) : 2 * tail) > ERROR_RATE)
            return heads;
    }
}

MedianEstimate estimate_median(double *values, uint32_t count, Sampling sampling)
{
    qsort(values, count, sizeof *values, compare_reals);
    uint32_t fewest = fewest_on_a_side(count, sampling), outside = fewest ? fewest - 1 : 0;
    return (MedianEstimate){(values[(count - 1) / 2] + values[count / 2]) / 2, values[outside],
                            values[count - 1 - outside], fewest > 0};
}

SpeedVerdict judge_ratio(MedianEstimate ratio)
{
    if (!ratio.is_interval)
        return TOO_FEW_PAIRS;
    return ratio.high < 1 ? FASTER : ratio.low > 1 ? SLOWER : NO_DIFFERENCE;
}

bool estimate_is_tight(MedianEstimate estimate, Precision precision)
{
    double reach = log(estimate.high / estimate.low) / 2;
    return estimate.is_interval &&
           reach <=
               fmax(log1p(precision.share), precision.of_deviation * fabs(log(estimate.median)));
}
