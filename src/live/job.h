/* job.h - what hone is to do with the processes that it follows. */
#pragma once

#include "base/patterns.h"
#include "profile/profile.h"

typedef struct {
    const char *profile; /* to optimize by; NULL to record */
    ProfileMode mode;
    bool paths;
    uint32_t frequency; /* of samples; 0 for the default */
    Patterns modules, functions;
    const char *only_file;            /* the one module to record, or NULL */
    void (*notify)(const char *line); /* for what the user should know */
    void (*progress)(const char *format, ...) PRINTF_LIKE(1, 2); /* before a long step */
} Job;

void job_notify(const Job *job, const char *format, ...) PRINTF_LIKE(2, 3);
