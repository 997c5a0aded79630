/* sample_record.h - sampled modules and their call stacks, as the contents of one record. */
#pragma once

#include "profile/profile.h"

void samples_encode(Buffer *out, const Profile *profile);

/* Appends the modules and frames. `contents` follow the record's header, which holds `hash`. */
bool samples_decode(Profile *profile, Bytes contents, uint64_t hash, Error *err);
