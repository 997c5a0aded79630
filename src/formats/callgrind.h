/* callgrind.h - a profile in the format of Valgrind's callgrind. */
#pragma once

#include <stdio.h>

#include "debug/source_map.h"
#include "profile/profile.h"

typedef struct {
    bool is_left_out;
    const SourceMap *source; /* or NULL */
} CallgrindModule;

/* `modules` lies alongside the profile's. The caller checks `out` for write errors. */
void callgrind_describe(const Profile *profile, const CallgrindModule *modules, FILE *out);
