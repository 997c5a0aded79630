/* job.h - what hone is to do with the processes that it follows. */
#pragma once

#include "base/patterns.h"
#include "profile/profile.h"

typedef struct PassLog PassLog;
typedef struct Pipeline Pipeline;
typedef struct Steering Steering;

/* What a built-in tool does besides its callbacks. */
typedef struct {
    /* Once the first modules are known, and before the program goes on. */
    bool (*accepts)(Error *err);
    void (*left_out)(const char *path, const char *cause);

    /* Twice a second; and with false before hone stops or leaves. May be NULL. */
    void (*show)(bool is_shown);
} JobClient;

typedef struct {
    const char *profile;      /* to optimize by; NULL to record, or to run a tool */
    const Pipeline *pipeline; /* with a profile */
    bool has_tool;            /* which the host has started; the mode is then PROFILE_EXACT */
    ProfileMode mode;
    bool paths, moves;
    uint32_t frequency; /* of samples; 0 for the default */
    Patterns modules, functions;
    const char *only_file;            /* the one module to record, or NULL */
    void (*notify)(const char *line); /* for what the user should know */
    void (*progress)(const char *format, ...) PRINTF_LIKE(1, 2); /* before a long step */
    /* If set, each module is optimized anew, outside the cache. It frees the log. */
    void (*show_log)(const char *path, const Pipeline *pipeline, PassLog *log);

    /* If set, hears at the end which files have had new code in some process, and how much. */
    void (*show_changed)(const Patterns *paths, uint64_t code_bytes);
    JobClient client;
    Steering *steering; /* to optimize while the program runs; or NULL */
} Job;

/* Completes the reason why hone cannot attach. Returns false. */
bool job_explain_refusal(const Job *job, int pid, Error *err);

void job_notify(const Job *job, const char *format, ...) PRINTF_LIKE(2, 3);
