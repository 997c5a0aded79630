/* writer.c - a module's blocks are added up a few pages at a time, all in step, so the sums need no
 * array of their own and pages that no thread touched are never looked at. */
#include "profile/writer.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>
#include <xxhash.h>

#include "profile/listing.h"

enum {
    WINDOW_WORDS = TALLY_PIECE_WORDS,
    KNOWN_CAVEATS = CAVEAT_COUNTERS_SHARED | CAVEAT_COUNTS_LOST | CAVEAT_TARGETS_LOST,
};

typedef struct {
    uint64_t start;     /* in the file, of the block's first word */
    TallyCursor cursor; /* at the first word that may not be zero */
} Source;

typedef struct {
    int memory;
    Plan plan;
    uint64_t word_count; /* of a block */
    VEC(Source) sources;
    Tally tally;
    Buffer record;
    uint64_t next_counter; /* after the last one in the record */
    uint64_t sums[WINDOW_WORDS];
} Merger;

static bool skip_hole(const Merger *merger, Source *source)
{
    uint64_t offset = source->start + source->cursor.position * sizeof(uint64_t);
    off_t data = lseek(merger->memory, (off_t)offset, SEEK_DATA);
    uint64_t position =
        data < 0 ? merger->word_count : ((uint64_t)data - source->start) / sizeof(uint64_t);
    if (position > source->cursor.position)
        source->cursor = (TallyCursor){.position = position};
    return data >= 0 || errno == ENXIO;
}

static bool add_window(Merger *merger, Source *source, uint64_t start, uint64_t end)
{
    uint64_t words[WINDOW_WORDS], position = source->cursor.position;
    ssize_t size = pread(merger->memory, words, (end - position) * sizeof *words,
                         (off_t)(source->start + position * sizeof *words));
    if (size < 0)
        return false;
    tally_add_words(&merger->tally, &merger->plan, &source->cursor, words,
                    (size_t)size / sizeof *words, 1, merger->sums + (position - start));
    source->cursor.position = end; /* even if the file was cut short */
    return skip_hole(merger, source);
}

/* `sums` are `count` counters from `start`, and `next` is the one after the last that was written.
 */
static void write_sums(Buffer *record, uint64_t *next, uint64_t start, const uint64_t *sums,
                       size_t count)
{
    uint16_t places[WINDOW_WORDS];
    size_t found = find_nonzero(sums, count, places);
    for (size_t n = 0; n < found; n++) {
        uint64_t i = places[n];
        write_uleb(record, start + i + 1 - *next);
        write_uleb(record, sums[i]);
        *next = start + i + 1;
    }
}

static bool merge_blocks(Merger *merger)
{
    for (;;) {
        uint64_t start = merger->word_count;
        VEC_EACH (source, &merger->sources)
            start = MIN(start, source->cursor.position);
        if (start == merger->word_count)
            return true;
        uint64_t end = MIN(start + WINDOW_WORDS, merger->word_count);
        VEC_EACH (source, &merger->sources)
            if (source->cursor.position < end && !add_window(merger, source, start, end))
                return false;
        write_sums(&merger->record, &merger->next_counter, start, merger->sums, end - start);
        memset(merger->sums, 0, sizeof merger->sums);
    }
}

static bool open_blocks(Merger *merger, const RawCounts *counts)
{
    for (uint32_t i = 0; i < counts->block_count; i++) {
        RecordHeader header = {0};
        Source source = {.start = counts->offsets[i] + sizeof header};
        if (pread(merger->memory, &header, sizeof header, (off_t)counts->offsets[i]) < 0 ||
            !skip_hole(merger, &source))
            return false;
        merger->tally.caveats |= header.caveats & KNOWN_CAVEATS;
        vec_push(&merger->tally.arena, &merger->sources, source);
    }
    return true;
}

static uint64_t hash_of_plan(Bytes plan)
{
    RecordHeader header;
    memcpy(&header, plan.data, sizeof header);
    return header.plan;
}

/* Adds the targets, and fills in the header. */
static void finish_sums(Buffer *record, Tally *tally, Bytes plan)
{
    write_uleb(record, 0);
    tally_finish(tally);
    VEC_EACH (target, &tally->targets) {
        write_uleb(record, target->key);
        write_uleb(record, target->count);
    }
    RecordHeader header = {RECORD_SUMS, tally->caveats, record->size, hash_of_plan(plan),
                           .runs = tally->runs};
    memcpy(record->data, &header, sizeof header);
}

/* Gives no bytes if nothing was counted. */
static bool encode_blocks(const RawCounts *counts, Arena *arena, Bytes *record, Error *err)
{
    Merger merger = {.memory = counts->memory,
                     .tally = {.runs = counts->runs, .caveats = counts->caveats}};
    size_t header_size = sizeof(RecordHeader);
    Bytes contents;
    if (!bytes_slice(counts->plan, header_size, counts->plan.size - header_size, &contents) ||
        !plan_open_summary(&merger.plan, contents, err))
        return error_set(err, "a module's plan is not valid");
    merger.word_count = (plan_block_bytes(&merger.plan) - header_size) / sizeof(uint64_t);

    buffer_extend(&merger.record, header_size);
    bool ok = (open_blocks(&merger, counts) && merge_blocks(&merger)) ||
              error_from_errno(err, "cannot read the counters of %s", merger.plan.path);
    finish_sums(&merger.record, &merger.tally, counts->plan);
    if (merger.next_counter == 0)
        merger.record.size = 0;
    *record = buffer_finish(&merger.record, arena);
    arena_free(&merger.tally.arena);
    return ok;
}

static Bytes encode_tally(const SummedCounts *counts, Arena *arena)
{
    Buffer record = {0};
    buffer_extend(&record, sizeof(RecordHeader));
    const uint64_t *sums = counts->tally->counters;
    for (uint64_t start = 0, next = 0; start < counts->counter_count; start += WINDOW_WORDS)
        write_sums(&record, &next, start, sums + start,
                   MIN(WINDOW_WORDS, counts->counter_count - start));
    finish_sums(&record, counts->tally, counts->plan);
    return buffer_finish(&record, arena);
}

static Bytes encode_listing(Buffer *record, const Profile *profile)
{
    buffer_extend(record, sizeof(RecordHeader));
    RecordHeader header = {.kind = listing_encode(record, profile)};
    header.size = record->size;
    header.plan = XXH3_64bits(record->data + sizeof header, record->size - sizeof header);
    memcpy(record->data, &header, sizeof header);
    return buffer_bytes(record);
}

static void write_records(FILE *out, const Bytes *records, uint32_t count)
{
    static const uint8_t zeros[PAGE_BYTES];
    FileHeader header = {PROFILE_MAGIC, PROFILE_VERSION, sizeof header};
    for (uint32_t i = 0; i < count; i++)
        header.end = record_after(header.end) + records[i].size;
    /* Only for speed: it spares the file system from finding room page by page. */
    (void)fallocate(fileno(out), FALLOC_FL_KEEP_SIZE, ftello(out), (off_t)header.end);
    fwrite(&header, sizeof header, 1, out);
    for (uint64_t i = 0, end = sizeof header; i < count; i++) {
        fwrite(zeros, 1, record_after(end) - end, out);
        fwrite(records[i].data, 1, records[i].size, out);
        end = record_after(end) + records[i].size;
    }
}

bool profile_write_counts(FILE *out, const RawCounts *modules, uint32_t count, Error *err)
{
    Arena arena = {0};
    VEC(Bytes) records = {0};
    bool ok = true;
    for (uint32_t i = 0; i < count && ok; i++) {
        Bytes sums = {0};
        ok = encode_blocks(&modules[i], &arena, &sums, err);
        if (sums.size > 0) {
            vec_push(&arena, &records, modules[i].plan);
            vec_push(&arena, &records, sums);
        }
    }
    if (ok)
        write_records(out, records.items, records.count);
    arena_free(&arena);
    return ok;
}

void profile_write_sums(FILE *out, const SummedCounts *plans, uint32_t count, const Profile *rest)
{
    Arena arena = {0};
    Buffer listing = {0};
    VEC(Bytes) records = {0};
    for (uint32_t i = 0; i < count; i++) {
        vec_push(&arena, &records, plans[i].plan);
        vec_push(&arena, &records, encode_tally(&plans[i], &arena));
    }
    if (rest->modules.count > 0 || rest->frames.count > 0)
        vec_push(&arena, &records, encode_listing(&listing, rest));
    write_records(out, records.items, records.count);
    buffer_free(&listing);
    arena_free(&arena);
}

void profile_write(FILE *out, const Profile *profile)
{
    profile_write_sums(out, NULL, 0, profile);
}
