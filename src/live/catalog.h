/* catalog.h - the module files that a session has met, and their packages, from the cache or newly
 * built.
 *
 * A package is linked for one distance from its module. The distances to try follow from the file's
 * contents, so the next run finds room at the same one and builds nothing. */
#pragma once

#include "emit/destination.h"
#include "host/modules.h"
#include "install/package.h"
#include "live/cache.h"
#include "live/facts.h"
#include "live/job.h"
#include "live/procfs.h"
#include "passes/providers.h"

typedef struct {
    Digest key;
    Installation way;
    const char *path; /* of the first file that it was chosen for, or NULL */
    int file;
    const PackageHeader *header; /* the whole file is mapped */
    bool has_counters;           /* its range in the windows is reserved */
    uint64_t runs;

    /* For a tool. */
    hone_module *handle; /* NULL until the tool knows it */
    Digest place;        /* the key, but for the handle's arena */
    bool is_private;     /* not in the cache */

    /* For coverage: see retire.h. */
    uint8_t *own_text; /* or NULL */
    int own_text_file;
    uint64_t *retired; /* the probes that have been seen to fire, laid out as the counters are */
} Package;

typedef struct {
    uint64_t device, inode; /* as mappings show them */
    struct timespec changed;
    int file; /* -1 if it cannot be read */
    const char *path;
    Digest digest;
    uint8_t identity[MODULE_IDENTITY_BYTES]; /* as its package has it; else zero */
    ModuleFacts facts;
    AddressVec sites; /* of its marks; sorted */
    bool is_selected;
    bool was_noticed;                  /* the user has been told that it is left out */
    hone_module *handle, *next_handle; /* see tool_handles.h */
} KnownFile;

typedef struct {
    const Job *job;
    Cache *cache;
    VEC(KnownFile *) files;
    VEC(Package *) packages;
    uint64_t window_bytes;         /* that all packages' counters need */
    AddressRange version_counters; /* the part of that for versions.h */
    Digest job_digest;
    Profile profile;     /* read only when a package has to be built */
    Providers providers; /* likewise */
    bool has_profile, has_providers;
    Arena arena;
} Catalog;

/* Whether its code has to be switched off when hone leaves. */
static inline bool package_measures(const Package *package)
{
    return package->has_counters || package->handle;
}

static inline bool package_needs_windows(const Package *package)
{
    return package->has_counters || (package->handle && host.uses_windows);
}

bool catalog_open(Catalog *catalog, const Job *job, Error *err);
void catalog_close(Catalog *catalog);

/* The file behind one of the thread's mappings. */
KnownFile *catalog_file(Catalog *catalog, pid_t tid, const Mapping *mapping);

bool known_file_open(const KnownFile *file, Module *module, Arena *arena, Error *err);

/* The link-time address for an overlay to try. */
uint64_t catalog_start_for(const Job *job, const KnownFile *file, uint64_t size, uint32_t attempt);

#define NO_ROOM_IN_REACH "there is no room for new code within 2 GB of it"

/* Whether an overlay there and the module can reach each other. */
bool is_within_reach(const ModuleFacts *facts, uint64_t start, uint64_t size);

/* Whether the package with this key could have that range of link-time addresses. */
typedef bool HasRoom(void *context, Digest key, AddressRange range);

/* The package has no patches if there is nothing to do. NULL on failure. */
Package *catalog_package(Catalog *catalog, KnownFile *file, Installation way, HasRoom *has_room,
                         void *context, Error *err);
