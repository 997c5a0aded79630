#include "profile/record_file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>
#define XXH_STATIC_LINKING_ONLY /* for a state on the stack */
#include <xxhash.h>

enum { PIECE_BYTES = 64 << 10, MAX_RECORD_GIGABYTES = 4 };

static bool read_at(const RecordFile *file, uint64_t offset, void *data, size_t size, Error *err)
{
    for (size_t done = 0; done < size;) {
        ssize_t got =
            pread(file->descriptor, (uint8_t *)data + done, size - done, (off_t)(offset + done));
        if (got < 0)
            return error_from_errno(err, "cannot read");
        if (got == 0)
            return error_set(err, "is cut short");
        done += (size_t)got;
    }
    return true;
}

bool record_file_read(const RecordFile *file, const StoredRecord *record, uint64_t offset,
                      void *data, size_t size, Error *err)
{
    return read_at(file, record->offset + sizeof record->header + offset, data, size, err);
}

bool record_file_load(const RecordFile *file, const StoredRecord *record, Buffer *contents,
                      Error *err)
{
    size_t size = record->header.size - sizeof record->header;
    contents->size = 0;
    return record_file_read(file, record, 0, buffer_extend(contents, size), size, err);
}

bool record_is_whole(const RecordFile *file, const StoredRecord *record)
{
    uint8_t piece[PIECE_BYTES];
    Error ignored;
    XXH3_state_t state;
    XXH3_INITSTATE(&state);
    XXH3_64bits_reset(&state);
    uint64_t total = record->header.size - sizeof record->header;
    for (uint64_t done = 0, size; done < total; done += size) {
        size = MIN(total - done, sizeof piece);
        if (!record_file_read(file, record, done, piece, size, &ignored))
            return false;
        XXH3_64bits_update(&state, piece, size);
    }
    return XXH3_64bits_digest(&state) == record->header.plan;
}

static uint32_t group_size(const RecordFile *file, uint32_t first)
{
    const StoredRecord *records = file->records.items;
    uint32_t end = first + 1;
    while (end < file->records.count && records[end].header.plan == records[first].header.plan &&
           !is_listing(&records[end].header) && !is_listing(&records[first].header))
        end++;
    return end - first;
}

static bool regular_file_size(const RecordFile *file, uint64_t *size, Error *err)
{
    struct stat status;
    if (fstat(file->descriptor, &status) != 0)
        return error_from_errno(err, "cannot read");
    *size = (uint64_t)status.st_size;
    if (S_ISDIR(status.st_mode))
        return error_set(err, "is a directory");
    return S_ISREG(status.st_mode) || error_set(err, "is not a regular file");
}

static bool read_file_header(const RecordFile *file, FileHeader *header, Error *err)
{
    uint64_t size = 0;
    if (!regular_file_size(file, &size, err) ||
        !read_at(file, 0, header, MIN(size, sizeof *header), err))
        return false;
    if (size == 0)
        return error_set(err, "is empty");
    if (header->magic != PROFILE_MAGIC)
        return error_set(err, "is not a hone profile");
    if (size < sizeof *header)
        return error_set(err, "is cut short");
    if (header->version != PROFILE_VERSION)
        return error_set(err, "has format version %" PRIu64 ", and this hone reads version %d",
                         header->version, PROFILE_VERSION);
    if (header->end < sizeof *header)
        return error_set(err, "is damaged: it ends inside its own header");

    /* A program may have added a record since the first look. */
    return regular_file_size(file, &size, err) &&
           (header->end <= size || error_set(err, "is cut short"));
}

static int compare_records(const void *left, const void *right)
{
    const StoredRecord *a = left, *b = right;
    int order = compare_numbers(a->header.plan, b->header.plan);
    if (order == 0)
        order = compare_numbers(a->header.kind, b->header.kind);
    return order ? order : compare_numbers(a->offset, b->offset);
}

static bool list_records(RecordFile *file, uint64_t end, Arena *arena, Error *err)
{
    for (uint64_t offset = record_after(sizeof(FileHeader)); offset < end;) {
        StoredRecord record = {.offset = offset};
        if (!read_at(file, offset, &record.header, sizeof record.header, err))
            return false;
        uint32_t kind = record.header.kind;
        if (kind == 0 || !record_fits(&record.header, offset, end))
            return error_set(err, "is damaged: there is no record at offset %" PRIu64, offset);
        if (record.header.size > (uint64_t)MAX_RECORD_GIGABYTES << 30)
            return error_set(err, "is too large: a record may have at most %d GB",
                             MAX_RECORD_GIGABYTES);
        if (kind <= RECORD_LISTING)
            vec_push(arena, &file->records, record);
        else if (kind < FIRST_OPTIONAL_RECORD)
            return error_set(err, "has a record of kind %u, which needs a newer hone", kind);
        offset = record_after(offset + record.header.size);
    }
    vec_sort(&file->records, compare_records);
    return true;
}

bool read_record_groups(const char *path, RecordGroupReader *read_group, void *context, Error *err)
{
    RecordFile file = {.descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY)};
    if (file.descriptor < 0)
        return error_from_errno(err, "%s: cannot open", path);
    FileHeader header = {0};
    Arena arena = {0};
    bool ok = read_file_header(&file, &header, err) && list_records(&file, header.end, &arena, err);
    for (uint32_t first = 0, count; ok && first < file.records.count; first += count) {
        count = group_size(&file, first);
        ok = read_group(context, &file, file.records.items + first, count, err);
    }
    arena_free(&arena);
    close(file.descriptor);
    return ok || error_wrap(err, "%s", path);
}

static bool pass_over(void *context, const RecordFile *file, const StoredRecord *records,
                      uint32_t count, Error *err)
{
    (void)context, (void)file, (void)records, (void)count, (void)err;
    return true;
}

bool check_record_file(const char *path, Error *err)
{
    return read_record_groups(path, pass_over, NULL, err);
}
