/* import.h - other profilers' data as a profile. docs/importing.md describes the forms. */
#pragma once

#include "base/patterns.h"
#include "profile/profile.h"

typedef struct {
    const char *path;   /* "-" is standard input */
    const char *format; /* NULL: as the contents suggest */
    Patterns binaries;  /* files, or folders that hold them under their recorded names */
    Patterns events;    /* perf's; needed only where there are several */
    void (*notify)(const char *line);
} ImportOptions;

/* Notices come only with success. The profile is never empty. */
bool import_profile(const ImportOptions *options, Profile *profile, Error *err);
