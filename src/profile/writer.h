/* writer.h - writes a whole profile at once, as hone does at the end of a recording. The caller
 * checks `out`, which may be a pipe, for write errors. */
#pragma once

#include <stdio.h>

#include "profile/tally.h"

/* Any profile reads back as it was, but that it has no counters, and that the reader sorts modules,
 * samples and targets, and works out the totals of instructions. Counts need not add up. Functions
 * must be sorted; those of sampled modules have only samples, and the others only graphs. */
void profile_write(FILE *out, const Profile *profile);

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

typedef struct {
    Bytes plan; /* the whole record */
    uint64_t counter_count;
    Tally *tally; /* writing finishes it */
} SummedCounts;

/* Writes plans with their sums, and then `rest`. */
void profile_write_sums(FILE *out, const SummedCounts *plans, uint32_t count, const Profile *rest);
