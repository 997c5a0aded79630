/* statistics.h - what paired times say. Every interval is one for a median, made by counting the
 * values on each side of it, so nothing is assumed about the shape of the noise: the shuffled order
 * of a round alone makes either of two equal commands as likely to win. */
#pragma once

#include "base/common.h"

/* An interval that is looked at after every pair, and so may end the run, has to be wider. */
typedef enum { ANY_COUNT, COUNT_FIXED_BEFOREHAND } Sampling;

/* With fewer, ANY_COUNT gives no interval. */
enum { FEWEST_PAIRS = 8 };

typedef struct {
    double median, low, high;
    bool is_interval; /* of 95%; else there are too few values, and this is their range */
} MedianEstimate;

typedef enum { TOO_FEW_PAIRS, NO_DIFFERENCE, FASTER, SLOWER } SpeedVerdict;

typedef struct {
    double share;        /* how far the interval may reach to each side */
    double of_deviation; /* or this part of the median's distance from 1, if that is more */
} Precision;

/* Sorts the values, of which there is at least one. */
MedianEstimate estimate_median(double *values, uint32_t count, Sampling sampling);

SpeedVerdict judge_ratio(MedianEstimate ratio);

/* The stopping rule. It never asks whether the interval excludes 1. */
bool estimate_is_tight(MedianEstimate estimate, Precision precision);
