/* Both units of the source-mapping specimen get copies of these. */
#pragma once

static inline int square(int value)
{
    return value * value;
}

static inline int sum_of_squares(const int *values, int count)
{
    int sum = 0;
    for (int i = 0; i < count; i++)
        sum += values[i] > 3 ? square(values[i]) : square(values[i] + count);
    return sum;
}

#ifdef __cplusplus
template <typename Number> struct Shared {
    __attribute__((noinline)) static Number twice(Number value)
    {
        return [value](Number more) { return value + square(more); }(value);
    }
};
#define TWICE(value) Shared<long>::twice(value)
#else
#define TWICE(value) (value)
#endif

int other_unit(const int *values, int count);
