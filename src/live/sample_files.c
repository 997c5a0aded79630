#include "live/sample_files.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <sys/mman.h>
#include <unistd.h>

/* Hashing less than this is quicker than asking the cache. */
enum { LARGE_FILE_BYTES = 4 << 20 };

/* Overlay file systems add high bits to an inode's number. */
static bool is_mapped_file(const char *path, const CodeMapping *mapping, struct stat *status)
{
    return stat(path, status) == 0 && (uint32_t)status->st_ino == (uint32_t)mapping->inode;
}

/* A file that was replaced, or lies in a container, is within reach while the process runs. */
static bool find_source(uint32_t process, const CodeMapping *mapping, char source[PATH_MAX],
                        struct stat *status)
{
    snprintf(source, PATH_MAX, "%s", mapping->path);
    if (is_mapped_file(source, mapping, status))
        return true;
    snprintf(source, PATH_MAX, "/proc/%u/root%s", process, mapping->path);
    if (is_mapped_file(source, mapping, status))
        return true;
    snprintf(source, PATH_MAX, "/proc/%u/exe", process);
    if (is_mapped_file(source, mapping, status))
        return true;
    snprintf(source, PATH_MAX, "/proc/%u/map_files/%" PRIx64 "-%" PRIx64, process,
             mapping->range.start, mapping->range.end);
    return is_mapped_file(source, mapping, status);
}

static bool is_unchanged(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino && a->st_size == b->st_size &&
           a->st_mtim.tv_sec == b->st_mtim.tv_sec && a->st_mtim.tv_nsec == b->st_mtim.tv_nsec;
}

static const char *plain_path(const char *path, Arena *arena)
{
    static const char mark[] = " (deleted)";
    size_t length = strlen(path), mark_length = sizeof mark - 1;
    if (length > mark_length && strcmp(path + length - mark_length, mark) == 0)
        length -= mark_length;
    return arena_printf(arena, "%.*s", (int)length, path);
}

static uint64_t key_of(const CodeMapping *mapping)
{
    uint64_t key;
    Digest digest = digest_of_bytes((Bytes){(const uint8_t *)mapping->path, strlen(mapping->path)});
    memcpy(&key, digest.bytes, sizeof key);
    return key ^ mapping->inode;
}

uint32_t files_note(SampledFiles *files, uint32_t process, const CodeMapping *mapping)
{
    if (mapping->path[0] != '/' || mapping->path[1] == '/' || !mapping->inode)
        return NO_INDEX;
    char source[PATH_MAX];
    struct stat status = {0};
    bool is_found = find_source(process, mapping, source, &status);
    uint32_t number = map_get(&files->latest, key_of(mapping));
    if (number != NO_INDEX &&
        (!is_found || is_unchanged(&files->files.items[number]->status, &status)))
        return number;

    SampledFile *file = arena_array(&files->arena, SampledFile, 1);
    file->path = plain_path(mapping->path, &files->arena);
    file->source = is_found ? arena_printf(&files->arena, "%s", source) : NULL;
    file->status = status;
    map_put(&files->arena, &files->latest, key_of(mapping), files->files.count);
    vec_push(&files->arena, &files->files, file);
    return files->files.count - 1;
}

uint32_t files_add(SampledFiles *files, const char *path)
{
    SampledFile *file = arena_array(&files->arena, SampledFile, 1);
    file->path = arena_printf(&files->arena, "%s", path);
    file->source = stat(path, &file->status) == 0 ? file->path : NULL;
    vec_push(&files->arena, &files->files, file);
    return files->files.count - 1;
}

static void write_identity(void *context, FILE *out)
{
    const SampledFile *file = context;
    fwrite(file->identity, 1, sizeof file->identity, out);
}

static bool find_identity_key(SampledFiles *files, int descriptor, Digest *key)
{
    if (!files->cache)
        files->cache = cache_open(files->notify);
    struct {
        Digest contents;
        char purpose[16];
    } named = {.purpose = "identity"};
    Error ignored;
    if (!cache_digest_file(files->cache, descriptor, &named.contents, &ignored))
        return false;
    *key = digest_of_bytes((Bytes){(const uint8_t *)&named, sizeof named});
    return true;
}

static bool recall_identity(Cache *cache, Digest key, uint8_t identity[MODULE_IDENTITY_BYTES])
{
    int entry = cache_find(cache, key);
    if (entry < 0)
        return false;
    ssize_t size = pread(entry, identity, MODULE_IDENTITY_BYTES, 0);
    close(entry);
    return size == MODULE_IDENTITY_BYTES;
}

static void identify(SampledFiles *files, SampledFile *file, int descriptor)
{
    file->build_id = file->module.build_id;
    if (original_identity(&file->module, file->identity, &file->build_id))
        return;
    Digest key;
    bool has_key =
        file->module.file.size > LARGE_FILE_BYTES && find_identity_key(files, descriptor, &key);
    if (has_key && recall_identity(files->cache, key, file->identity))
        return;
    module_identity(&file->module, file->identity);
    Error ignored;
    int entry = has_key ? cache_store(files->cache, key, write_identity, file, &ignored) : -1;
    if (entry >= 0)
        close(entry);
}

/* Like module_open, less the relocations: sorting a large library's would cost more than all the
 * rest of a recording. */
static bool load_module(SampledFile *file, int descriptor, Error *err)
{
    size_t size = (size_t)file->status.st_size;
    const void *data = mmap(NULL, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (data == MAP_FAILED)
        return error_from_errno(err, "cannot read");
    return module_open_names(&file->module, file->path, (Bytes){data, size}, err);
}

static bool read_file(SampledFiles *files, SampledFile *file, Error *err)
{
    bool is_file = file->source && S_ISREG(file->status.st_mode);
    int descriptor = is_file ? open(file->source, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
    if (is_file && descriptor < 0)
        return error_from_errno(err, "cannot open");
    struct stat status;
    bool ok = is_file && fstat(descriptor, &status) == 0 && is_unchanged(&file->status, &status)
                  ? load_module(file, descriptor, err)
                  : error_set(err, "was removed or replaced before hone could read it");
    if (ok) {
        file->frames = frame_finder(&file->module, &files->arena);
        file->translator = translator_open(&file->module, &files->decoder, &files->arena);
        identify(files, file, descriptor);
    }
    if (is_file)
        close(descriptor);
    return ok;
}

bool files_read(SampledFiles *files, uint32_t number, Error *err)
{
    SampledFile *file = files->files.items[number];
    file->was_opened = true;
    file->is_usable = read_file(files, file, err);
    if (file->is_usable && file->translator.copies.end && !file->translator.map.chunks.count)
        files->notify(arena_printf(
            &files->arena,
            "%s has no section " ORIGINS_SECTION ", so samples in its new code have no names; "
            "sample the original, or an optimized file that has kept the section",
            file->path));
    return file->is_usable;
}

SampledFile *files_open(SampledFiles *files, uint32_t number)
{
    SampledFile *file = files->files.items[number];
    Error err;
    if (!file->was_opened && !files_read(files, number, &err))
        files->notify(arena_printf(&files->arena, "%s: %s; its samples have no names", file->path,
                                   err.message));
    return file->is_usable ? file : NULL;
}

void files_free(SampledFiles *files)
{
    VEC_EACH (file, &files->files)
        module_close(&(*file)->module);
    if (files->cache)
        cache_close(files->cache);
    decoder_free(&files->decoder);
    arena_free(&files->arena);
}
