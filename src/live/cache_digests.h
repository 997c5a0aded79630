/* cache_digests.h - remembers the digests of files, and when each was last asked for, in one side
 * file of fixed size. Its notes carry checksums, so it needs no lock: a torn note is a lost one. */
#pragma once

#include <sys/stat.h>

#include "live/cache.h"

typedef struct {
    int file;      /* -1: nothing is remembered */
    uint64_t boot; /* unsynced contents may not have outlived a restart, so no note does */
} DigestTable;

DigestTable digests_open(int folder);

/* Each is about the first `size` bytes of a file. The first two set errno when they fail. */
bool digest_by_reading(int file, uint64_t size, Digest *digest);
bool digests_get(const DigestTable *table, int file, const struct stat *status, uint64_t size,
                 Digest *digest);

/* For a file that the caller has just written. This sets its time back, so that a change shows even
 * if it comes within the same tick of the clock. */
void digests_put(const DigestTable *table, int file, uint64_t size, Digest digest);

/* In nanoseconds since 1970. For a file with no note, when it last changed. */
int64_t digests_last_use(const DigestTable *table, const struct stat *status);
