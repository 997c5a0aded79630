/* rewrite.h - a whole module in, an overlay out. */
#pragma once

#include "code/reasons.h"
#include "emit/overlay.h"
#include "profile/profile.h"

typedef struct {
    uint32_t function_count;
    uint32_t moved_count;
    uint32_t left_alone[REASON_COUNT]; /* functions, by reason */

    /* Only from optimize_module. Counts are of the profiled run. */
    uint64_t instructions_measured, instructions_moved;
    uint64_t taken_branches_before, taken_branches_after;
    uint64_t original_bytes, hot_bytes, cold_bytes; /* of the moved functions */
} RewriteSummary;

/* `original_path` goes into profiles. With `fixed_profile_path`, which is absolute or NULL, the
 * program ignores $HONE_PROFILE. The caller frees the overlay's arena. */
bool instrument_module(const Module *module, const char *original_path,
                       const char *fixed_profile_path, Overlay *overlay, RewriteSummary *summary,
                       Error *err);

bool optimize_module(const Module *module, const ProfileModule *profile, Overlay *overlay,
                     RewriteSummary *summary, Error *err);
