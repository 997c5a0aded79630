/* rewrite.h - a whole module in, an overlay out. */
#pragma once

#include "base/patterns.h"
#include "code/reasons.h"
#include "emit/destination.h"
#include "emit/overlay.h"
#include "profile/profile.h"

/* In bytes, without the padding between functions and the PLT. */
typedef struct {
    uint64_t all, copied;
    uint64_t left_alone[REASON_COUNT];
} CodeTally;

typedef struct {
    uint32_t function_count;
    uint32_t moved_count;
    uint32_t left_alone[REASON_COUNT]; /* functions, by reason */
    CodeTally code;                    /* only from instrument_module */
    uint64_t trap_bytes;

    /* Only from optimize_module. Counts are of the profiled run. */
    ProfileMode mode;
    bool is_guessed;     /* the caller's to set: no run is behind the counts */
    uint32_t thin_count; /* functions that were seen to run, but not well enough to gain */
    uint64_t instructions_measured, instructions_moved;   /* with PROFILE_SAMPLE: samples */
    uint64_t taken_branches_before, taken_branches_after; /* only from exact counts and bursts */
    uint64_t original_bytes, hot_bytes, cold_bytes;       /* of the moved functions */
} RewriteSummary;

typedef struct {
    ProfileMode mode; /* in a file, only PROFILE_EXACT */
    bool paths, moves;
    bool traps; /* only for a file: the original code that should not run is overwritten */
    Patterns functions;
    const char *path; /* of the original, for profiles */
    Destination destination;
} InstrumentOptions;

/* The caller frees the overlay's arena. */
bool instrument_module(const Module *module, const InstrumentOptions *options, Overlay *overlay,
                       RewriteSummary *summary, Error *err);

typedef struct MarksSummary MarksSummary;
typedef struct PassLog PassLog;
typedef struct Pipeline Pipeline;
typedef struct Program Program;
typedef struct Providers Providers;

/* Zeroed, they give a file and the default passes. */
typedef struct {
    Destination destination;
    const Pipeline *pipeline;
    PassLog *log;               /* zeroed, or NULL */
    MarksSummary *marks;        /* only for a file: portable marks become sites */
    const Providers *providers; /* only for a process: what its slots are likely to lead to */
    bool traps;                 /* as in InstrumentOptions; not with marks */
    Program *survey; /* if not NULL, gets the one that was made, for the caller to free */
} OptimizeOptions;

/* `profile` is one of the modules of `whole`, whose call stacks are used too. */
bool optimize_module(const Profile *whole, const Module *module, const ProfileModule *profile,
                     OptimizeOptions options, Overlay *overlay, RewriteSummary *summary,
                     Error *err);
