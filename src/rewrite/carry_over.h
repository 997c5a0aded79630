/* carry_over.h - makes the profile of an earlier build fit a later one. */
#pragma once

#include "rewrite/rewrite.h"

typedef struct {
    bool fits;        /* false if next to nothing is kept, as with another program */
    const char *path; /* of the earlier build */
    double kept;      /* the share of its execution that has a place in the new one */
    uint32_t unchanged, changed, dropped; /* of the functions that ran */
    RewriteSummary rewrite;
} CarrySummary;

/* The best module with the same file name, up to a library's version; or NULL. */
const ProfileModule *find_namesake(const Profile *profile, const char *path);

/* `earlier` is one of `whole`, or NULL for the likeliest. If the profile fits, `carried` has one
 * module, for `binary`. The caller frees it in any case. */
bool carry_profile(const Profile *whole, const Module *binary, const ProfileModule *earlier,
                   Profile *carried, CarrySummary *summary, Error *err);

/* carry_profile, then optimize_module. Unless the profile fits, `overlay` is left as it is. */
bool optimize_later_build(const Profile *whole, const Module *binary, const ProfileModule *earlier,
                          OptimizeOptions options, Overlay *overlay, CarrySummary *summary,
                          Error *err);

/* "app is another build: kept 97.1% of the profile of ...". */
const char *describe_carry(const Module *binary, const CarrySummary *summary, Arena *arena);
