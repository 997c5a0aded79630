#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
    uintptr_t address;
    bool unwinds;
    bool restores_all; /* each frame on the way has the registers that it made its call with */
} Step;

/* Calls `subject`, and returns the number of steps recorded. */
size_t step_through(void (*subject)(void), Step *results, size_t limit);
