/* conventions.h - how functions treat their callers: whether they return, and whether they pass
 * flags or use their return address, which the ABI does not provide for. */
#pragma once

#include "code/program.h"

/* Whether the code at `address` reads one of `flags` before it sets them, calls or returns. */
bool reads_flags_from(const Program *program, Decoder *decoder, uint64_t address,
                      RegisterSet flags);

/* Whether the function at `entry` starts by reading through its return address or changing it,
 * as code does that keeps data after a call. */
bool uses_return_address(const Program *program, Decoder *decoder, const Region *entry);

/* Spreads what the sweep found in each region to the regions that call it or jump to it. */
void propagate_conventions(Program *program);
