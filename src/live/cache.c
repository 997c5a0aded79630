/* cache.c - an entry is its contents and a trailer. It is written under a temporary name, renamed,
 * and never changed, so there are no locks: two hones at worst make the same entry twice. */
#include "live/cache.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/folders.h"
#include "base/vec.h"
#include "live/cache_folder.h"

typedef struct {
    Digest key, checksum;
} Trailer;

/* An entry that is not in the folder. */
typedef struct {
    Digest key;
    int file;
    uint64_t size;
} Held;

struct Cache {
    int folder; /* or -1 */
    DigestTable digests;
    Digest build;
    uint64_t limit;
    VEC(Held) held; /* the least recently used first */
    void (*notify)(const char *line);
    Arena arena;
};

static bool same_digest(Digest a, Digest b)
{
    return memcmp(&a, &b, sizeof a) == 0;
}

static void close_if_open(int file)
{
    int cause = errno;
    if (file >= 0)
        close(file);
    errno = cause;
}

static void tell_of_no_folder(Cache *cache, const Error *cause)
{
    Error line;
    error_set(&line, "cannot keep a cache: %s; set HONE_CACHE to a private folder", cause->message);
    if (cache->notify)
        cache->notify(line.message);
    cache->notify = NULL;
}

static bool identify_build(Cache *cache, Error *err)
{
    int self = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
    bool ok = self >= 0 ? cache_digest_file(cache, self, &cache->build, err)
                        : error_from_errno(err, "/proc/self/exe");
    close_if_open(self);
    return ok;
}

Cache *cache_open(void (*notify)(const char *line))
{
    Error err;
    Cache *cache = heap_resize(NULL, 1, sizeof *cache);
    *cache = (Cache){.digests.file = -1, .notify = notify};
    if (!cache_folder_limit(&cache->limit, &err) && notify)
        notify(err.message);
    cache->folder = cache_folder_open(&err);
    if (cache->folder >= 0)
        cache->digests = digests_open(cache->folder);
    if (cache->folder < 0 || !identify_build(cache, &err)) {
        close_if_open(cache->folder);
        cache->folder = -1;
        tell_of_no_folder(cache, &err);
    }
    return cache;
}

void cache_close(Cache *cache)
{
    if (!cache)
        return;
    VEC_EACH (held, &cache->held)
        close(held->file);
    close_if_open(cache->folder);
    close_if_open(cache->digests.file);
    arena_free(&cache->arena);
    free(cache);
}

bool cache_digest_file(Cache *cache, int file, Digest *digest, Error *err)
{
    struct stat status;
    return (fstat(file, &status) == 0 &&
            digests_get(&cache->digests, file, &status, (uint64_t)status.st_size, digest)) ||
           error_from_errno(err, "cannot read");
}

static Digest key_for_this_build(const Cache *cache, Digest key)
{
    Digest parts[] = {cache->build, key};
    return digest_of_bytes((Bytes){(const uint8_t *)parts, sizeof parts});
}

static int reopen_for_reading(int file)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    return open(path, O_RDONLY | O_CLOEXEC);
}

/* Removes the entry from the list. Its file is -1 if there is none. */
static Held take_held(Cache *cache, Digest key)
{
    VEC_EACH (held, &cache->held)
        if (same_digest(held->key, key)) {
            Held found = *held;
            memmove(held, held + 1, (size_t)(held_end - held - 1) * sizeof *held);
            cache->held.count--;
            return found;
        }
    return (Held){.file = -1};
}

static void hold(Cache *cache, Held entry)
{
    uint64_t total = entry.size;
    VEC_EACH (held, &cache->held)
        total += held->size;
    while (total > cache->limit && cache->held.count > 0) {
        Held oldest = take_held(cache, cache->held.items[0].key);
        total -= oldest.size;
        close(oldest.file);
    }
    vec_push(&cache->arena, &cache->held, entry);
}

static bool is_intact(const Cache *cache, int file, Digest key)
{
    struct stat status;
    Trailer trailer;
    Digest checksum;
    if (fstat(file, &status) != 0 || !is_own_file(&status) ||
        (uint64_t)status.st_size < sizeof trailer)
        return false;
    uint64_t size = (uint64_t)status.st_size - sizeof trailer;
    return pread(file, &trailer, sizeof trailer, (off_t)size) == sizeof trailer &&
           same_digest(trailer.key, key) &&
           digests_get(&cache->digests, file, &status, size, &checksum) &&
           same_digest(trailer.checksum, checksum);
}

int cache_find(Cache *cache, Digest key)
{
    key = key_for_this_build(cache, key);
    Held held = take_held(cache, key);
    if (held.file >= 0) {
        hold(cache, held);
        return reopen_for_reading(held.file);
    }
    if (cache->folder < 0)
        return -1;
    CacheName name = cache_entry_name(key);
    int file = openat(cache->folder, name.text, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (file < 0 || is_intact(cache, file, key))
        return file;
    close(file);
    return -1;
}

typedef struct {
    CacheFiller *fill;
    void *context;
    Trailer trailer;
    uint64_t size;   /* without the trailer */
    bool is_private; /* so it needs none */
} NewEntry;

static bool write_entry(int file, NewEntry *entry)
{
    int copy = fcntl(file, F_DUPFD_CLOEXEC, 0);
    FILE *out = copy < 0 ? NULL : fdopen(copy, "w");
    if (!out) {
        close_if_open(copy);
        return false;
    }
    entry->fill(entry->context, out);
    bool ok = !ferror(out) && fseeko(out, 0, SEEK_END) == 0;
    entry->size = (uint64_t)ftello(out);
    ok = ok &&
         (entry->is_private || (digest_by_reading(file, entry->size, &entry->trailer.checksum) &&
                                fwrite(&entry->trailer, sizeof entry->trailer, 1, out) == 1));
    return fclose(out) == 0 && ok;
}

/* An entry that cannot stay in the folder still serves this run. */
static void publish(Cache *cache, int file, const CacheName *temporary, const NewEntry *entry)
{
    CacheName name = cache_entry_name(entry->trailer.key);
    if (align_up(entry->size + sizeof entry->trailer, PAGE_BYTES) <= cache->limit &&
        renameat(cache->folder, temporary->text, cache->folder, name.text) == 0) {
        digests_put(&cache->digests, file, entry->size, entry->trailer.checksum);
        close(file);
    } else {
        unlinkat(cache->folder, temporary->text, 0);
        unlinkat(cache->folder, name.text, 0);
        hold(cache, (Held){entry->trailer.key, file, entry->size});
    }
}

static int store_in_folder(Cache *cache, NewEntry *entry)
{
    CacheName temporary;
    int file = cache_folder_create(cache->folder, &temporary);
    int result = file >= 0 && write_entry(file, entry) ? reopen_for_reading(file) : -1;
    if (result >= 0) {
        publish(cache, file, &temporary, entry);
    } else {
        Error cause;
        error_from_errno(&cause, "writing to its folder failed");
        tell_of_no_folder(cache, &cause);
        if (file >= 0)
            unlinkat(cache->folder, temporary.text, 0);
        close_if_open(file);
    }
    cache_folder_trim(cache->folder, &cache->digests, cache->limit);
    return result;
}

static int store_in_memory(Cache *cache, NewEntry *entry, Error *err)
{
    int seals = F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK | F_SEAL_SEAL;
    int file = memfd_create("hone-cache", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    bool ok = file >= 0 && write_entry(file, entry) && fcntl(file, F_ADD_SEALS, seals) == 0;
    int result = ok ? reopen_for_reading(file) : -1;
    if (result < 0)
        error_from_errno(err, "cannot keep new code in memory");
    if (result >= 0 && !entry->is_private)
        hold(cache, (Held){entry->trailer.key, file, entry->size});
    else
        close_if_open(file);
    return result;
}

int cache_store_privately(CacheFiller *fill, void *context, Error *err)
{
    return store_in_memory(NULL, &(NewEntry){fill, context, .is_private = true}, err);
}

int cache_store(Cache *cache, Digest key, CacheFiller *fill, void *context, Error *err)
{
    NewEntry entry = {fill, context, .trailer.key = key_for_this_build(cache, key)};
    close_if_open(take_held(cache, entry.trailer.key).file);
    int result = cache->folder < 0 ? -1 : store_in_folder(cache, &entry);
    return result >= 0 ? result : store_in_memory(cache, &entry, err);
}
