/* auxiliary.h - the vector that the kernel leaves on the stack of a new program. */
#pragma once

#include "live/tracee.h"

typedef struct {
    uint64_t address; /* of the value; 0 if there is none */
    uint64_t value;
} Auxiliary;

/* The thread has just called exec. */
Auxiliary auxiliary_find(const Thread *thread, uint64_t type);
