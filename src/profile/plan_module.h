/* plan_module.h - a plan and the sums of its counters, as a module with counts. */
#pragma once

#include "profile/tally.h"

/* Appends the module. The tally is finished. */
bool plan_add_module(Profile *profile, Plan plan, const Tally *tally, Error *err);
