/* carry_over.h - makes the profile of an earlier build fit a later one. */
#pragma once

#include "profile/profile.h"

typedef struct {
    const char *path; /* of the earlier build */
    double kept;      /* the share of its execution that has a place in the new one */
    uint32_t unchanged, changed, dropped; /* of the functions that ran */
} CarrySummary;

/* The best module with the same file name, up to a library's version; or NULL. */
const ProfileModule *find_namesake(const Profile *profile, const char *path);

/* Makes a profile whose one module is `binary`, from `earlier`, which is one of `whole`. If that is
 * NULL, it takes the module of which most is kept. The profile has no module if next to nothing
 * fits, as with another program. */
bool carry_over(const Profile *whole, const ProfileModule *earlier, const Module *binary,
                Profile *carried, CarrySummary *summary, Error *err);

/* A clause: "kept 97.1% of the profile of ...". */
const char *describe_carry(const CarrySummary *summary, Arena *arena);
