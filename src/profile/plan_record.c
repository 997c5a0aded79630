/* plan_record.c - a module's plan as one record: a summary, then the functions in compressed
 * chunks, so that neither writer nor reader holds them all at once. */
#include "profile/plan_record.h"

#include <string.h>
#include <xxhash.h>

#include "base/compression.h"
#include "profile/counts.h"
#include "profile/plan.h"

enum {
    CHUNK_BYTES = 256 << 10,
    MAX_CHUNK_BYTES = 256 << 20, /* a chunk is never smaller than its last function */
    COMPRESSION_LEVEL = 1,
    MIN_TABLE_ENTRIES = 2048,
    MAX_COUNTERS_PER_BYTE = 16, /* of the functions; only paths take more than one */
    MAX_BLOCK_ITEMS = 1 << 28,  /* counters are reached by 32-bit displacements */
};

uint64_t plan_block_bytes(const Plan *plan)
{
    uint64_t size = sizeof(RecordHeader) + plan_table_start(plan) * sizeof(uint64_t) +
                    plan->table_entries * TARGET_ENTRY_BYTES;
    return align_up(size, PAGE_BYTES);
}

/* The table holds each site's targets after its first. Few sites have any, but one site may reach
 * every function. */
static uint64_t table_starts(const PlanInput *input)
{
    if (input->target_slot_count == 0)
        return 0;
    uint64_t starts = MIN_TABLE_ENTRIES;
    while (starts < input->target_slot_count + 2 * (uint64_t)input->function_count)
        starts *= 2;
    return starts;
}

static void write_sized(Buffer *out, Bytes bytes)
{
    write_uleb(out, bytes.size);
    if (bytes.size > 0)
        write_bytes(out, bytes.data, bytes.size);
}

static void write_summary(Buffer *out, const PlanInput *input, const Plan *plan)
{
    Buffer summary = {0};
    write_uleb(&summary, plan->is_of_source ? (uint64_t)PLAN_OF_SOURCE : input->mode);
    write_bytes(&summary, input->identity, MODULE_IDENTITY_BYTES);
    write_sized(&summary, input->build_id);
    write_string(&summary, input->path);
    write_uleb(&summary, plan->counter_count);
    write_uleb(&summary, plan->table_entries);
    if (plan->divisor > 1)
        write_uleb(&summary, plan->divisor);
    write_sized(out, buffer_bytes(&summary));
    buffer_free(&summary);
}

void plan_write_chunk(Buffer *out, Bytes functions)
{
    size_t capacity = ZSTD_compressBound(functions.size);
    uint8_t *frame = buffer_extend(out, capacity);
    size_t size = zstd_result(
        ZSTD_compress(frame, capacity, functions.data, functions.size, COMPRESSION_LEVEL));
    out->size -= capacity - size;
}

static void write_chunks(Buffer *out, const PlanInput *input)
{
    Buffer chunk = {0};
    for (uint32_t i = 0; i < input->function_count; i++) {
        write_bytes(&chunk, input->functions[i].data, input->functions[i].size);
        if (chunk.size >= CHUNK_BYTES || i + 1 == input->function_count) {
            plan_write_chunk(out, buffer_bytes(&chunk));
            chunk.size = 0;
        }
    }
    buffer_free(&chunk);
}

static Bytes finish_record(Buffer *out, Arena *arena)
{
    RecordHeader header = {.kind = RECORD_PLAN, .size = out->size};
    header.plan = XXH3_64bits(out->data + sizeof header, out->size - sizeof header);
    memcpy(out->data, &header, sizeof header);
    return buffer_finish(out, arena);
}

Bytes plan_restated(Bytes record, const char *path, uint64_t divisor, Arena *arena)
{
    Plan plan;
    Error ignored;
    Bytes contents = {record.data + sizeof(RecordHeader), record.size - sizeof(RecordHeader)};
    if (!plan_open_summary(&plan, contents, &ignored) ||
        (strcmp(plan.path, path) == 0 && plan.divisor == divisor))
        return record;
    plan.divisor = divisor;
    Buffer out = {0};
    buffer_extend(&out, sizeof(RecordHeader));
    write_summary(&out,
                  &(PlanInput){.mode = plan.mode,
                               .path = path,
                               .identity = plan.identity.data,
                               .build_id = plan.build_id},
                  &plan);
    write_bytes(&out, contents.data + plan.chunks.position, reader_remaining(&plan.chunks));
    return finish_record(&out, arena);
}

Bytes plan_encode(const PlanInput *input, Arena *arena, CounterLayout *layout)
{
    uint64_t starts = table_starts(input);
    Plan plan = {.counter_count = input->counter_count,
                 .table_entries = starts ? starts + TARGET_PROBES : 0};
    Buffer out = {0};
    buffer_extend(&out, sizeof(RecordHeader));
    write_summary(&out, input, &plan);
    write_chunks(&out, input);

    layout->block_bytes = plan_block_bytes(&plan);
    layout->target_table = plan_table_start(&plan);
    layout->target_mask = starts ? (starts - 1) * TARGET_SLOT_WORDS : 0;
    return finish_record(&out, arena);
}

/* False if no frame follows, or one that is too large. */
static bool next_frame(Reader *chunks, Bytes *frame, uint64_t *plain_size)
{
    *frame = read_bytes(chunks, ZSTD_findFrameCompressedSize(chunks->bytes.data + chunks->position,
                                                             reader_remaining(chunks)));
    *plain_size = ZSTD_getFrameContentSize(frame->data, frame->size);
    return !chunks->failed && *plain_size <= MAX_CHUNK_BYTES;
}

static bool cannot_decompress(Error *err)
{
    return error_set(err, "is damaged: a plan cannot be decompressed");
}

/* A reader makes room for all counters at once, so a small plan must not ask for gigabytes. */
static bool check_counter_count(const Plan *plan, Error *err)
{
    uint64_t total = 0, size;
    Bytes frame;
    for (Reader chunks = plan->chunks; reader_remaining(&chunks); total += size)
        if (!next_frame(&chunks, &frame, &size))
            return cannot_decompress(err);
    return plan->counter_count <= total * MAX_COUNTERS_PER_BYTE ||
           error_set(err, "is damaged: a plan has more counters than its functions can use");
}

bool plan_load(Plan *plan, const RecordFile *file, const StoredRecord *record, Buffer *contents,
               Error *err)
{
    if (record->header.kind != RECORD_PLAN)
        return error_set(err, "is damaged: a block of counters has no plan");
    if (!record_file_load(file, record, contents, err))
        return false;
    if (XXH3_64bits(contents->data, contents->size) != record->header.plan)
        return error_set(err, "is damaged: a plan does not match its checksum");
    return plan_open_summary(plan, buffer_bytes(contents), err) && check_counter_count(plan, err);
}

bool plan_open_summary(Plan *plan, Bytes contents, Error *err)
{
    plan->chunks = reader_over(contents);
    Reader summary = reader_over(read_bytes(&plan->chunks, read_uleb(&plan->chunks)));
    uint64_t mode = read_uleb(&summary);
    plan->is_of_source = mode == PLAN_OF_SOURCE;
    mode = plan->is_of_source ? PROFILE_EXACT : mode;
    if (!summary.failed && (mode < PROFILE_EXACT || mode > PROFILE_BURST))
        return error_set(err, "was recorded in a mode that needs a newer hone");

    plan->mode = (ProfileMode)mode;
    plan->identity = read_bytes(&summary, MODULE_IDENTITY_BYTES);
    plan->build_id = read_bytes(&summary, read_uleb(&summary));
    plan->path = read_string(&summary);
    plan->counter_count = read_uleb(&summary);
    plan->table_entries = read_uleb(&summary);
    plan->divisor = plan->is_of_source && reader_remaining(&summary) ? read_uleb(&summary) : 1;
    if (summary.failed || plan->divisor == 0 || plan->divisor > MAX_COUNT ||
        MAX(plan->counter_count, plan->table_entries) > MAX_BLOCK_ITEMS)
        return error_set(err, "is damaged: a plan has no valid summary");
    return true;
}

bool plan_next_chunk(Plan *plan, Buffer *functions, Error *err)
{
    Bytes frame;
    uint64_t size;
    functions->size = 0;
    return (next_frame(&plan->chunks, &frame, &size) &&
            zstd_result(ZSTD_decompress(buffer_extend(functions, size), size, frame.data,
                                        frame.size)) == size) ||
           cannot_decompress(err);
}
