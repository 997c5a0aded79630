/* record_file.h - a profile as a checked list of records. Programs may be counting into it, so it
 * is read, not mapped; records never move or shrink, so that needs no lock. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"
#include "base/vec.h"
#include "profile/format.h"

typedef struct {
    RecordHeader header;
    uint64_t offset;
} StoredRecord;

typedef struct {
    int descriptor;
    /* Sorted by plan, then kind: each plan is followed by its counters. */
    VEC(StoredRecord) records;
} RecordFile;

/* Takes records that belong together: a plan and its counters, or one listing. */
typedef bool RecordGroupReader(void *context, const RecordFile *file, const StoredRecord *records,
                               uint32_t count, Error *err);

/* Stops at the first failure, and puts the path in front of it. Leaves out the optional records
 * that this version does not know. */
bool read_record_groups(const char *path, RecordGroupReader *read_group, void *context, Error *err);

/* Refuses what can be told from the headers alone, which takes no time. */
bool check_record_file(const char *path, Error *err);

/* `offset` counts from the end of the record's header. */
bool record_file_read(const RecordFile *file, const StoredRecord *record, uint64_t offset,
                      void *data, size_t size, Error *err);

/* Replaces `contents` with all that follows the record's header. */
bool record_file_load(const RecordFile *file, const StoredRecord *record, Buffer *contents,
                      Error *err);

/* Whether a plan can be read and matches its checksum. It is never in memory all at once. */
bool record_is_whole(const RecordFile *file, const StoredRecord *record);

static inline bool is_listing(const RecordHeader *header)
{
    return header->kind == RECORD_SAMPLES || header->kind == RECORD_LISTING;
}
