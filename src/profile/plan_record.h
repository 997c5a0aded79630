/* plan_record.h - reads what plan_encode writes. */
#pragma once

#include "profile/profile.h"
#include "profile/record_file.h"

/* Points into the record's contents. */
typedef struct {
    ProfileMode mode;
    bool is_of_source; /* then exact, with no module, and read by source_plan.h */
    const char *path;
    Bytes identity, build_id;
    uint64_t counter_count, table_entries;
    uint64_t divisor; /* of the counts that are derived; other than 1 only for source */
    Reader chunks;
} Plan;

/* Replaces `contents` with the record's, and checks them. */
bool plan_load(Plan *plan, const RecordFile *file, const StoredRecord *record, Buffer *contents,
               Error *err);

/* For a plan that is known to be whole. `contents` follow the record's header. */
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
