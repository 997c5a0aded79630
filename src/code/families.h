/* families.h - joins the regions that jump into one another, other than at an entry. */
#pragma once

#include "code/program.h"

/* Sets each region's `family` and `next_in_family`. */
void find_families(Program *program);
