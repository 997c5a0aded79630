/* listing.h - modules with every count written out, and their call stacks, as the contents of one
 * record. Unlike a plan and its counters, a listing can hold counts that do not add up. */
#pragma once

#include "profile/profile.h"
#include "profile/record_file.h"

/* Returns the kind of record: the shorter RECORD_SAMPLES if that will do, or RECORD_LISTING. */
uint32_t listing_encode(Buffer *out, const Profile *profile);

/* Each appends the modules and frames. */
bool listing_decode(Profile *profile, uint32_t kind, Bytes contents, Error *err);
bool listing_load(Profile *profile, const RecordFile *file, const StoredRecord *record, Error *err);
