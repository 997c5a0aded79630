/* source_plan.h - reads the plan and the counts of a program that `hone cc` has built. */
#pragma once

#include "profile/source_unit.h"
#include "profile/tally.h"

/* Adds its units to the profile. */
bool source_plan_add_units(Profile *profile, Plan plan, const Tally *tally, Error *err);
