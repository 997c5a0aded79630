/* versions.h - the code that the online optimizer puts into running processes.
 *
 * A version is an overlay with some of a module's functions, which count or are optimized. Its text
 * is busy or idle. Idle text has the same layout, counts nothing, calls the original and leaves
 * loops for it, so threads drain out by themselves. A version is never unmapped while its module
 * stays, since a return address may lead into it.
 *
 * An arrangement says which versions are in use, and where the original is patched. */
#pragma once

#include "live/catalog.h"

enum { MAX_MILESTONES = 48 };

/* Of each window, versions have this much. The milestones are the first counters there. */
enum { VERSION_COUNTER_BYTES = 32 << 20, MILESTONE_BYTES = PAGE_BYTES };

typedef struct {
    PackageHeader header;
    uint64_t offset; /* of its package in the store */
    Digest key;
    VEC(Meter) meters;
} Version;

/* One file in memory, which only hone can write. */
typedef struct {
    FILE *writer;
    int reader;
    uint64_t size;
} VersionStore;

bool store_open(VersionStore *store, Error *err);

/* How much larger the store would become. */
uint64_t store_bytes_for(const Overlay *overlay);
bool store_add(VersionStore *store, const Module *module, const Overlay *overlay, Version *version,
               Arena *arena, Error *err);

typedef struct {
    const Version *version;
    bool is_busy, is_metered;
} VersionUse;

typedef struct {
    uint64_t address; /* link-time; all its bytes lie in one page */
    uint8_t jump[MAX_PATCH_BYTES], original[MAX_PATCH_BYTES];
} CodePatch;

typedef VEC(CodePatch) CodePatchVec;

typedef struct ModuleArrangement {
    const KnownFile *file;
    VEC(VersionUse) uses;
    CodePatchVec patches; /* sorted, and only to busy versions */
} ModuleArrangement;

/* It does not change once a process may have it. NULL stands for the original code. */
typedef struct Arrangement {
    VEC(ModuleArrangement) modules;
    Arena arena; /* which holds it too */
} Arrangement;

Arrangement *arrangement_create(void);
void arrangement_free(Arrangement *arrangement);

/* Of patches at one address, the first that is added stands. */
void arrangement_add(Arrangement *arrangement, const KnownFile *file, VersionUse use,
                     const CodePatchVec *patches);

/* NULL if it leaves that module alone. */
const ModuleArrangement *arrangement_for(const Arrangement *arrangement, const KnownFile *file);

/* What a process did between two switches. */
typedef struct {
    const Arrangement *arrangement;
    pid_t pid;
    uint64_t nanoseconds; /* of CPU time */
    uint64_t counts[MAX_MILESTONES];
} Slice;

/* Where a process stands with its arrangements. */
typedef struct {
    const Arrangement *arrangement; /* that it has, or is on the way to */
    bool is_unsettled;              /* so on the way */
    bool is_chosen;                 /* for visits: see steering.h */
    bool is_timed;                  /* since `start`, whose numbers are totals */
    bool has_new_program;           /* and is let go for that */
    uint32_t blocked_holds;
    Slice start;
    uint64_t checked_at;                  /* its text, for changes that are not hone's */
    uint64_t time_at_census, recent_time; /* of CPU */
    uint32_t next_examined;               /* thread */
} Steered;
