/* plan_record.h - reads what plan_encode writes. */
#pragma once

#include "profile/format.h"
#include "profile/profile.h"

/* Points into the record's contents. */
typedef struct {
    ProfileMode mode;
    const char *path;
    Bytes identity, build_id;
    uint64_t counter_count, table_entries;
    Reader chunks;
} Plan;

/* `contents` follow the record's header, which holds `hash`. */
bool plan_open(Plan *plan, Bytes contents, uint64_t hash, Error *err);

/* The same without a look at the checksum, for a plan that is known to be whole. */
bool plan_open_summary(Plan *plan, Bytes contents, Error *err);

/* Replaces the contents of `functions` with the next chunk's encoded functions. */
bool plan_next_chunk(Plan *plan, Buffer *functions, Error *err);

/* The size of each of the plan's counter records. */
uint64_t plan_block_bytes(const Plan *plan);

/* The table starts at an even counter, so that no entry straddles a cache line. */
static inline uint64_t plan_table_start(const Plan *plan)
{
    return align_up(plan->counter_count, 2);
}
