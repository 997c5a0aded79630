/* cache_folder.h - finds the cache's folder, names what is in it, and keeps it within its limit. */
#pragma once

#include "live/cache_digests.h"

/* Makes the folder if it is missing. Returns -1, with the cause, if it is not fit for use. */
int cache_folder_open(Error *err);

/* In bytes. If the user's setting is not valid, gives the default and returns false. */
bool cache_folder_limit(uint64_t *limit, Error *err);

typedef struct {
    char text[48];
} CacheName;

CacheName cache_entry_name(Digest key);

/* Creates a file under a new temporary name. It is taken for abandoned once it is closed. */
int cache_folder_create(int folder, CacheName *name);

/* Removes abandoned temporary files, and entries until the rest fit. Touches no other file. */
void cache_folder_trim(int folder, const DigestTable *digests, uint64_t limit);
