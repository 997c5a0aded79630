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

/* Leaves out the optional records that this version does not know. */
bool record_file_open(RecordFile *file, const char *path, Arena *arena, Error *err);
void record_file_close(RecordFile *file);

/* `offset` counts from the end of the record's header. */
bool record_file_read(const RecordFile *file, const StoredRecord *record, uint64_t offset,
                      void *data, size_t size, Error *err);

/* Replaces `contents` with all that follows the record's header. */
bool record_file_load(const RecordFile *file, const StoredRecord *record, Buffer *contents,
                      Error *err);

/* Whether a plan can be read and matches its checksum. It is never in memory all at once. */
bool record_is_whole(const RecordFile *file, const StoredRecord *record);

/* How many records belong together from `first` on: a plan and its counters, or one listing. */
uint32_t record_group_size(const RecordFile *file, uint32_t first);

static inline bool is_listing(const RecordHeader *header)
{
    return header->kind == RECORD_SAMPLES || header->kind == RECORD_LISTING;
}
