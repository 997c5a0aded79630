/* counters.h - makes a unit count. */
#pragma once

#include "source/edits.h"
#include "source/model.h"

/* Gives each function its graph and its edits. Returns the number of counters. */
uint64_t add_counters(UnitModel *model, bool has_sanitizer, Edits *edits);
