/* sweep.h - decodes one region from end to end, and notes what it does and what it refers to. */
#pragma once

#include "code/program.h"

typedef struct {
    Arena kept; /* holds the links */
    Arena scratch;
    AddressVec data_references;
    AddressVec mentions; /* as in read_code.h */
} SweepWorker;

/* Writes only to the region and to its own marks, so regions can be swept at the same time. */
void sweep_region(const Program *program, Region *region, Decoder *decoder, SweepWorker *worker);
