#include "live/cache_folder.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/folders.h"
#include "base/vec.h"

#define DEFAULT_LIMIT (UINT64_C(4) << 30)

static const char ENTRY_SUFFIX[] = ".hone-entry", TEMPORARY_SUFFIX[] = ".hone-part";
static const char DIGITS[] = "0123456789abcdef";

enum { NAME_DIGITS = 2 * sizeof(Digest), UNIT_BITS = 10 };

static int open_folder(char *path, Error *err)
{
    struct statvfs mount;
    int folder = open_private_folder(path, true, err);
    if (folder < 0 || fstatvfs(folder, &mount) != 0 || !(mount.f_flag & ST_NOEXEC))
        return folder;
    error_set(err, "%s is on a file system mounted noexec", path);
    close(folder);
    return -1;
}

int cache_folder_open(Error *err)
{
    Arena arena = {0};
    char *path = cache_folder_path(&arena);
    if (!path)
        error_set(err, "HOME is not set");
    int folder = path ? open_folder(path, err) : -1;
    arena_free(&arena);
    return folder;
}

bool cache_folder_limit(uint64_t *limit, Error *err)
{
    static const char units[] = "KMGT";
    const char *text = getenv("HONE_CACHE_LIMIT");
    *limit = DEFAULT_LIMIT;
    if (!text || !*text)
        return true;
    char *end;
    uint64_t number = strtoull(text, &end, 10);
    const char *unit = *end ? strchr(units, toupper((uint8_t)*end)) : NULL;
    if (!isdigit((uint8_t)*text) || end[unit != NULL])
        return error_set(err, "HONE_CACHE_LIMIT is not a size such as 500M, and is ignored");
    uint64_t shift = unit ? UNIT_BITS * (uint64_t)(unit - units + 1) : 0;
    *limit = MIN(number, UINT64_MAX >> shift) << shift;
    return true;
}

static CacheName name_from(Digest digest, const char *suffix)
{
    CacheName name;
    for (size_t i = 0; i < NAME_DIGITS; i++)
        name.text[i] = DIGITS[digest.bytes[i / 2] >> (i % 2 ? 0 : 4) & 0xf];
    snprintf(name.text + NAME_DIGITS, sizeof name.text - NAME_DIGITS, "%s", suffix);
    return name;
}

static bool is_named(const char *name, const char *suffix)
{
    return strspn(name, DIGITS) == NAME_DIGITS && strcmp(name + NAME_DIGITS, suffix) == 0;
}

CacheName cache_entry_name(Digest key)
{
    return name_from(key, ENTRY_SUFFIX);
}

int cache_folder_create(int folder, CacheName *name)
{
    Digest random;
    if (getrandom(&random, sizeof random, 0) != sizeof random)
        return -1;
    *name = name_from(random, TEMPORARY_SUFFIX);
    /* Only the folder keeps others out: a followed process that changed its user may be handed it.
     */
    mode_t mode = S_IRUSR | S_IRGRP | S_IROTH;
    int file = openat(folder, name->text, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (file >= 0) {
        fchmod(file, mode);
        flock(file, LOCK_EX);
    }
    return file;
}

static void remove_if_abandoned(int folder, const char *name)
{
    int file = openat(folder, name, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (file < 0)
        return;
    if (flock(file, LOCK_SH | LOCK_NB) == 0)
        unlinkat(folder, name, 0);
    close(file);
}

typedef struct {
    uint64_t last_use, size;
    const char *name;
} Stored;

typedef VEC(Stored) StoredVec;

static StoredVec list_entries(int folder, DIR *listing, const DigestTable *digests, Arena *arena)
{
    StoredVec entries = {0};
    for (const struct dirent *item; (item = readdir(listing));) {
        struct stat status;
        if (is_named(item->d_name, TEMPORARY_SUFFIX))
            remove_if_abandoned(folder, item->d_name);
        else if (is_named(item->d_name, ENTRY_SUFFIX) &&
                 fstatat(folder, item->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0)
            vec_push(arena, &entries,
                     (Stored){(uint64_t)digests_last_use(digests, &status),
                              align_up((uint64_t)status.st_size, PAGE_BYTES),
                              arena_printf(arena, "%s", item->d_name)});
    }
    return entries;
}

void cache_folder_trim(int folder, const DigestTable *digests, uint64_t limit)
{
    int copy = openat(folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *listing = copy < 0 ? NULL : fdopendir(copy);
    if (!listing) {
        if (copy >= 0)
            close(copy);
        return;
    }
    Arena arena = {0};
    StoredVec entries = list_entries(folder, listing, digests, &arena);
    closedir(listing);
    vec_sort_by_address(&entries);
    uint64_t total = 0;
    for (uint32_t i = entries.count; i-- > 0;) {
        total += entries.items[i].size;
        if (total > limit)
            unlinkat(folder, entries.items[i].name, 0);
    }
    arena_free(&arena);
}
