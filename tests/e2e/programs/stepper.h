#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
    uintptr_t address;
    bool unwinds;
} Step;

/* Calls `subject`, and returns the number of steps recorded. */
size_t step_through(void (*subject)(void), Step *results, size_t limit);
