/* profiles.c - targets that take a profile. A change goes beneath the compression and the
 * checksums, so each input is a file that the commands take as it is. */
#include <string.h>
#include <xxhash.h>
#include <zstd.h>

#include "formats/export.h"
#include "fuzz.h"
#include "profile/format.h"
#include "profile/merge_files.h"
#include "profile/plan.h"
#include "report/diff.h"
#include "report/html.h"
#include "report/report.h"
#include "rewrite/carry_over.h"

/* A byte of the padding after the file's header says what is done with the profile. */
enum { CHOICE_OFFSET = sizeof(FileHeader), CHOICE_ODDS = 8, HEADER_ODDS = 32, SUMMARY_ODDS = 8 };
enum { MAX_RECORDS = 16, MAX_CHUNK_BYTES = 1 << 16, GROWTH_BYTES = 64, HEAD_BYTES = 1024 };

typedef struct {
    RecordHeader header;
    Bytes contents;
} Record;

typedef struct {
    Record items[MAX_RECORDS];
    uint32_t count;
} Records;

static Records split_records(Bytes file)
{
    Records records = {0};
    Reader reader = {file, record_after(sizeof(FileHeader)), false};
    while (records.count < MAX_RECORDS && reader_remaining(&reader) >= sizeof(RecordHeader)) {
        Record *record = &records.items[records.count];
        memcpy(&record->header, read_bytes(&reader, sizeof record->header).data,
               sizeof record->header);
        record->contents = read_bytes(&reader, record->header.size - sizeof record->header);
        if (reader.failed)
            break;
        records.count++;
        reader.position = record_after(reader.position);
    }
    return records;
}

static Bytes mutated(Mutant *mutant, Bytes bytes, Arena *arena)
{
    uint8_t *copy = arena_zeroed(arena, bytes.size + GROWTH_BYTES, 1);
    memcpy(copy, bytes.data, bytes.size);
    if (!bytes.size || mutant_random(mutant, 4) == 0)
        return (Bytes){copy, LLVMFuzzerMutate(copy, bytes.size, bytes.size + GROWTH_BYTES)};
    size_t start = mutant_random(mutant, bytes.size), size = MIN(bytes.size - start, 8);
    LLVMFuzzerMutate(copy + start, size, size);
    return (Bytes){copy, bytes.size};
}

/* Changes the summary, or the first chunk. */
static Bytes mutated_plan(Mutant *mutant, Bytes contents, Arena *arena)
{
    Reader reader = reader_over(contents);
    Bytes summary = read_bytes(&reader, read_uleb(&reader));
    Bytes rest = read_bytes(&reader, reader_remaining(&reader));
    uint8_t *plain = arena_reserve(arena, MAX_CHUNK_BYTES, 1);
    size_t packed = ZSTD_findFrameCompressedSize(rest.data, rest.size);
    size_t size =
        ZSTD_isError(packed) ? packed : ZSTD_decompress(plain, MAX_CHUNK_BYTES, rest.data, packed);
    if (ZSTD_isError(size))
        return mutated(mutant, contents, arena);

    Bytes chunk = {plain, size};
    Bytes *changed = mutant_random(mutant, SUMMARY_ODDS) ? &chunk : &summary;
    *changed = mutated(mutant, *changed, arena);
    Buffer out = {0};
    write_uleb(&out, summary.size);
    write_bytes(&out, summary.data, summary.size);
    plan_write_chunk(&out, chunk);
    write_bytes(&out, rest.data + packed, rest.size - packed);
    return buffer_finish(&out, arena);
}

static void mutate_record(Mutant *mutant, Records *records, Arena *arena)
{
    Record *record = &records->items[mutant_random(mutant, records->count)];
    RecordHeader *header = &record->header;
    if (mutant_random(mutant, HEADER_ODDS) == 0) {
        LLVMFuzzerMutate((uint8_t *)header, sizeof *header, sizeof *header);
        return;
    }
    if (header->kind == RECORD_COUNTERS && record->contents.size >= HEAD_BYTES) {
        LLVMFuzzerMutate((uint8_t *)record->contents.data, HEAD_BYTES, HEAD_BYTES);
        return;
    }
    record->contents = header->kind == RECORD_PLAN ? mutated_plan(mutant, record->contents, arena)
                                                   : mutated(mutant, record->contents, arena);
    header->size = sizeof *header + record->contents.size;
    uint64_t old = header->plan;
    for (uint32_t i = 0; i < records->count && header->kind != RECORD_SUMS; i++)
        if (records->items[i].header.plan == old)
            records->items[i].header.plan =
                XXH3_64bits(record->contents.data, record->contents.size);
}

static void join_records(Mutant *mutant, const Records *records)
{
    Buffer file = {0};
    write_bytes(&file, mutant->data, CHOICE_OFFSET + 1);
    for (const Record *record = records->items; record < records->items + records->count;
         record++) {
        write_padding(&file, PAGE_BYTES, 0);
        write_bytes(&file, &record->header, sizeof record->header);
        write_bytes(&file, record->contents.data, record->contents.size);
    }
    ((FileHeader *)file.data)->end = file.size;
    if (file.size <= mutant->capacity)
        memcpy(mutant->data, file.data, mutant->size = file.size);
    buffer_free(&file);
}

static void mutate_profile(Mutant *mutant, const char *sections)
{
    (void)sections;
    Records records = split_records((Bytes){mutant->data, mutant->size});
    Arena arena = {0};
    if (!records.count) {
        mutant->size = LLVMFuzzerMutate(mutant->data, mutant->size, mutant->capacity);
    } else if (mutant_random(mutant, CHOICE_ODDS) == 0) {
        mutant->data[CHOICE_OFFSET] = (uint8_t)mutant_random(mutant, UINT8_MAX);
    } else {
        mutate_record(mutant, &records, &arena);
        join_records(mutant, &records);
    }
    arena_free(&arena);
}

static uint8_t choice_of(Bytes input)
{
    return input.size > CHOICE_OFFSET ? input.data[CHOICE_OFFSET] : 0;
}

/* The sum of a profile that can be read can be read too. */
static void run_profile(Bytes input, Arena *arena)
{
    (void)arena;
    const char *path = as_file(input), *sum;
    Profile profile;
    MergeSummary summary;
    Error err;
    bool is_valid = profile_read(&profile, path, &err);
    profile_free(&profile);
    MergeInput inputs[] = {{path, UNIT_WEIGHT}, {path, UNIT_WEIGHT >> choice_of(input) % 2}};
    FILE *out = new_result(&sum);
    bool is_merged = merge_files(&(MergeInputs){inputs, 2, 2}, out, &summary, &err);
    fclose(out);
    require(!is_valid || (is_merged && profile_read(&profile, sum, &err)), &err);
    profile_free(&profile);
}

typedef void Job(Study *study, uint8_t variant, Arena *arena);

static void report(Study *study, uint8_t variant, Arena *arena)
{
    const char *tables = "module,function,line,loop,path,call";
    ReportOptions options = {.top = ALL_ROWS, .as_json = variant % 2};
    Error err;
    if (variant / 2 % 3 == 1)
        require(parse_table_kinds(&(Patterns){&tables, 1, 1}, &options.tables, arena, &err), &err);
    options.annotate = variant / 2 % 3 == 2 ? "main" : NULL;
    report_write(study, &options, nowhere(), &err);
}

static void write_export(Study *study, uint8_t variant, Arena *arena)
{
    (void)arena;
    static ExportWriter *const writers[] = {bolt_write,  callgrind_write, folded_write, lcov_write,
                                            order_write, pprof_write,     gcc_write,    llvm_write};
    writers[variant % COUNT(writers)](study, &(ExportOptions){0}, nowhere(), &(Error){0});
}

static void write_page(Study *study, uint8_t variant, Arena *arena)
{
    (void)variant, (void)arena;
    report_html(study, &(PageOptions){.title = ""}, nowhere(), &(Error){0});
}

static void diff(Study *study, uint8_t variant, Arena *arena)
{
    (void)arena;
    Study both[SIDE_COUNT] = {*study};
    Error err;
    const char *other = study->profile.units.count ? "source.prof" : "exact.prof";
    require(study_open(&both[1], other, (Search){0}, ignore_notice, &err), &err);
    diff_write(both, &(DiffOptions){{"a", "b"}, .top = ALL_ROWS, .as_json = variant % 2}, nowhere(),
               &err);
    study_close(&both[1]);
    *study = both[0];
}

static void optimize(Study *study, uint8_t variant, Arena *arena)
{
    (void)arena;
    const Profile *profile = &study->profile;
    Module module;
    Overlay overlay = {0};
    CarrySummary summary;
    Error err;
    if (!profile->modules.count)
        return;
    require(module_open(&module, "program", &err), &err);
    if (variant % 2)
        optimize_later_build(profile, &module, profile->modules.items, (OptimizeOptions){0},
                             &overlay, &summary, &err);
    else
        optimize_module(profile, &module, profile->modules.items, (OptimizeOptions){0}, &overlay,
                        &summary.rewrite, &err);
    arena_free(&overlay.arena);
    module_close(&module);
}

static void run_study(Bytes input, Arena *arena)
{
    static Job *const jobs[] = {report, write_export, write_page, diff, optimize};
    Study study;
    if (!study_open(&study, as_file(input), (Search){0}, ignore_notice, &(Error){0}))
        return;
    jobs[choice_of(input) % COUNT(jobs)](&study, choice_of(input) / COUNT(jobs), arena);
    study_close(&study);
}

const Target PROFILE_TARGETS[] = {{"profile", run_profile, .mutate = mutate_profile},
                                  {"study", run_study, .mutate = mutate_profile},
                                  {0}};
