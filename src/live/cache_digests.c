#include "live/cache_digests.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/clock.h"
#include "base/folders.h"

enum {
    BUCKETS = 1024,
    NOTES_PER_BUCKET = 8,
    PIECE_BYTES = 64 << 10,
    FINE_TICK = SECOND / 50,
    COARSE_TICK = 2 * SECOND,
};

typedef struct {
    uint64_t file;  /* a hash of its device and inode */
    uint64_t state; /* a hash of all that changes with its contents */
    Digest digest;
    int64_t last_use;
    uint64_t checksum;
} Note;

typedef struct {
    Note note; /* zero if the file has none */
    off_t offset;
} Place;

static int64_t now(void)
{
    return (int64_t)clock_nanoseconds(CLOCK_REALTIME);
}

static Digest digest_from(XXH128_hash_t hash)
{
    Digest digest;
    memcpy(digest.bytes, &hash, sizeof digest.bytes);
    return digest;
}

Digest digest_of_bytes(Bytes bytes)
{
    return digest_from(XXH3_128bits(bytes.data, bytes.size));
}

bool digest_by_reading(int file, uint64_t size, Digest *digest)
{
    XXH3_state_t *state = XXH3_createState();
    if (!state)
        return false;
    XXH3_128bits_reset(state);
    uint8_t piece[PIECE_BYTES];
    uint64_t done = 0;
    while (done < size) {
        ssize_t got = pread(file, piece, MIN(sizeof piece, size - done), (off_t)done);
        if (got == 0)
            errno = ENODATA;
        if (got <= 0)
            break;
        XXH3_128bits_update(state, piece, (size_t)got);
        done += (uint64_t)got;
    }
    *digest = digest_from(XXH3_128bits_digest(state));
    XXH3_freeState(state);
    return done == size;
}

static int open_notes(int folder)
{
    static const char name[] = "hone-digests";
    struct stat status;
    if (fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) == 0 && !is_own_file(&status) &&
        unlinkat(folder, name, 0) != 0)
        return -1;
    return openat(folder, name, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK,
                  S_IRUSR | S_IWUSR);
}

DigestTable digests_open(int folder)
{
    char boot[64];
    int source = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
    if (source < 0)
        return (DigestTable){.file = -1};
    ssize_t size = read(source, boot, sizeof boot);
    close(source);
    if (size <= 0)
        return (DigestTable){.file = -1};
    return (DigestTable){open_notes(folder), XXH3_64bits(boot, (size_t)size)};
}

static uint64_t file_hash(const struct stat *status)
{
    uint64_t facts[] = {status->st_dev, status->st_ino};
    return XXH3_64bits(facts, sizeof facts);
}

static uint64_t state_hash(const DigestTable *table, const struct stat *status, uint64_t size)
{
    uint64_t facts[] = {table->boot, size, status->st_size,
                        (int64_t)nanoseconds_in(status->st_mtim),
                        (int64_t)nanoseconds_in(status->st_ctim)};
    return XXH3_64bits(facts, sizeof facts);
}

static uint64_t note_checksum(const Note *note)
{
    return XXH3_64bits(note, offsetof(Note, checksum));
}

/* The file's own place, or else the one in its bucket that has gone unused the longest. */
static Place find_place(const DigestTable *table, const struct stat *status)
{
    Note bucket[NOTES_PER_BUCKET] = {0};
    uint64_t file = file_hash(status);
    off_t start = (off_t)(file % BUCKETS * sizeof bucket);
    if (pread(table->file, bucket, sizeof bucket, start) <= 0)
        return (Place){.offset = start};
    size_t oldest = 0;
    for (size_t i = 0; i < NOTES_PER_BUCKET; i++) {
        if (bucket[i].checksum != note_checksum(&bucket[i]))
            bucket[i] = (Note){0};
        else if (bucket[i].file == file)
            return (Place){bucket[i], start + (off_t)(i * sizeof(Note))};
        if (bucket[i].last_use < bucket[oldest].last_use)
            oldest = i;
    }
    return (Place){.offset = start + (off_t)(oldest * sizeof(Note))};
}

/* A failure costs only time, later. */
static bool write_note(const DigestTable *table, off_t offset, const struct stat *status,
                       uint64_t size, Digest digest)
{
    Note note = {file_hash(status), state_hash(table, status, size), digest, now(), 0};
    note.checksum = note_checksum(&note);
    return pwrite(table->file, &note, sizeof note, offset) == sizeof note;
}

/* Whether any change from now on will give the file another time. */
static bool has_settled(const struct stat *status)
{
    return (int64_t)nanoseconds_in(status->st_ctim) <
           now() - (status->st_ctim.tv_nsec ? FINE_TICK : COARSE_TICK);
}

bool digests_get(const DigestTable *table, int file, const struct stat *status, uint64_t size,
                 Digest *digest)
{
    Place place = find_place(table, status);
    bool is_known = place.note.file && place.note.state == state_hash(table, status, size);
    bool may_remember = is_known || has_settled(status);
    if (is_known)
        *digest = place.note.digest;
    else if (!digest_by_reading(file, size, digest))
        return false;
    if (may_remember)
        write_note(table, place.offset, status, size, *digest);
    return true;
}

void digests_put(const DigestTable *table, int file, uint64_t size, Digest digest)
{
    struct timespec times[] = {{.tv_nsec = UTIME_OMIT},
                               {.tv_sec = (now() - COARSE_TICK) / SECOND - 1}};
    struct stat status;
    if (futimens(file, times) == 0 && fstat(file, &status) == 0)
        write_note(table, find_place(table, &status).offset, &status, size, digest);
}

int64_t digests_last_use(const DigestTable *table, const struct stat *status)
{
    int64_t noted = find_place(table, status).note.last_use;
    return MAX(noted, (int64_t)nanoseconds_in(status->st_ctim));
}
