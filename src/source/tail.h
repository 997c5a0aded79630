/* tail.h - what a unit with counters ends with: its plan and the runtime, as assembly. So the link
 * needs nothing from hone, and may be any linker's or compiler's. */
#pragma once

#include "profile/source_unit.h"

void write_counting_tail(const SourceUnit *unit, uint64_t counter_count, Buffer *out, Arena *arena);
