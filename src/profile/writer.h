/* writer.h - writes a whole profile at once, as hone does at the end of a recording. The caller
 * checks `out`, which may be a pipe, for write errors. */
#pragma once

#include <stdio.h>

#include "profile/profile.h"

/* One module's counter blocks, which lie in a sparse file that programs may still be writing to,
 * and may have filled with anything. Each is laid out as a record of counters, but only the caveats
 * of its header are in use. */
typedef struct {
    Bytes plan; /* from plan_encode */
    int memory; /* the file's descriptor */
    const uint64_t *offsets;
    uint32_t block_count;
    uint32_t caveats; /* from format.h */
    uint64_t runs;
} RawCounts;

/* Leaves out the modules that counted nothing. Takes time for the pages that were touched only. */
bool profile_write_counts(FILE *out, const RawCounts *modules, uint32_t count, Error *err);

/* All modules are PROFILE_SAMPLE. */
void profile_write_samples(FILE *out, const Profile *profile);
