/* report.h - a profile for people and for scripts. The caller checks `out` for write errors. */
#pragma once

#include <stdio.h>

#include "profile/profile.h"

/* For each module: its `top` hottest functions, and what was left in place, by reason. */
void report_text(const Profile *profile, uint32_t top, FILE *out);

/* One JSON object that lists every function. What was not measured is null. */
void report_json(const Profile *profile, FILE *out);
