/* digits.h - numbers for the formats that have a line for each instruction or branch, where printf
 * would take most of the time. Each follows a short text. Only one thread may use `out`. */
#pragma once

#include <stdio.h>

#include "base/common.h"

static inline void put_number(FILE *out, const char *before, uint64_t number, uint32_t base)
{
    char digits[20];
    size_t count = 0;
    for (; *before; before++)
        putc_unlocked(*before, out);
    do
        digits[count++] = "0123456789abcdef"[number % base];
    while (number /= base);
    while (count > 0)
        putc_unlocked(digits[--count], out);
}

static inline void put_decimal(FILE *out, const char *before, uint64_t number)
{
    put_number(out, before, number, 10);
}

static inline void put_hex(FILE *out, const char *before, uint64_t number)
{
    put_number(out, before, number, 16);
}
