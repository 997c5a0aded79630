/* state.h - what the parts of the online optimizer share. Only its own thread uses this, apart from
 * what `results` and `learning` guard. */
#pragma once

#include "api/inspection.h"
#include "live/steering.h"
#include "online/online.h"
#include "rewrite/versions.h"

typedef struct OnlineModule OnlineModule;

/* An offset in a version's span, and what it stands for from there on. */
typedef struct {
    uint64_t offset, origin;
} Counterpart;

typedef struct {
    Version version;
    Digest digest;
    CodePatchVec patches;
    VEC(Counterpart) counterparts; /* sorted */
    Bytes plan;                    /* if it counts */
} CachedVersion;

typedef VEC(CachedVersion *) CachedVersions;

/* One module's share of a hone_code. */
typedef struct {
    OnlineModule *module;
    const CachedVersion *optimized, *meter; /* the latter may be NULL */
    const uint8_t *trained;                 /* see fit.h */
    uint32_t function_count;
} CodePart;

struct OnlineModule {
    const KnownFile *file; /* only to tell it by */
    Sighting sighting;
    bool is_eligible, is_surveyed;

    /* The rest, once it is surveyed. */
    Module module;
    Copier copier;
    Inspection inspection;
    CachedVersions versions, counting;
    bool *is_counted; /* by region number: some version does, or cannot */
    uint64_t lowest_version;

    Profile known, latest; /* each has one module, or none; the first is as hone.h has it */
    double latest_seconds; /* of CPU time */
    VEC(const ProfileFunction *) hottest; /* of `known` */

    Wish **wishes; /* by region number */
    Arena wish_arena;
    bool has_new_wishes;
    CodePart part; /* that was last built */
};

struct hone_code {
    VEC(CodePart) parts;
    Arrangement *plain, *on_trial, *control;
    hone_code_facts facts;
};

typedef struct {
    hone_routine callback;
    uint64_t period, next; /* of a timer; or a threshold, and nothing */
} Listener;

typedef VEC(Listener) Listeners;

typedef struct {
    const Job *job;
    OnlineOptions options;
    Steering steering;
    VEC(OnlineModule *) modules;
    VEC(hone_code *) codes;
    Listeners timers, on_phase_change, on_counts, on_threshold, on_placement, on_code;
    bool counts_paths;
    bool starts_itself; /* so hone's own parts may make the calls that belong in a tool's start */
    bool is_placing;    /* so in the middle of a build */

    /* What callbacks have asked for. */
    double observation;
    hone_code *patched, *to_try;
    double trial_seconds;
    void (*after_trial)(hone_code *code);

    bool is_full;
    uint32_t version_count;
    uint64_t counter_bytes; /* that versions have taken */
    Arena arena;

    pthread_mutex_t results;
    OnlineProgress progress;

    pthread_mutex_t learning; /* held throughout an observation */
    Profile learned;          /* only to be saved */
} Online;

extern Online online;

/* Until the session is over, or the tool has failed. */
bool optimizer_goes_on(void);

/* Runs `call`, which calls the tool or a standard part. False if nothing more is to run. */
bool call_client(const char *what, void (*call)(void *context), void *context);

/* For the API's functions, which pass __func__. */
void require_optimizer_start(const char *function);
void require_optimizer_callback(const char *function);
void require_no_build(const char *function);

/* Takes out what would lead past a tool's insertions. */
void fit_pipeline_to_tool(Pipeline *pipeline);

/* Counts something for online_progress. */
#define note_progress(field, ...)                                                                  \
    (pthread_mutex_lock(&online.results), online.progress.field __VA_ARGS__,                       \
     pthread_mutex_unlock(&online.results))
