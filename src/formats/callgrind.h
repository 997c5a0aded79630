/* callgrind.h - a profile in the format of Valgrind's callgrind. */
#pragma once

#include <stdio.h>

#include "profile/profile.h"

/* The caller checks `out` for write errors. */
void callgrind_write(const Profile *profile, FILE *out);
