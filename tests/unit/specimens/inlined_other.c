#include "inlined.h"

int other_unit(const int *values, int count)
{
    return sum_of_squares(values + 2, count) + (int)TWICE(count);
}
