/* merge_files.c - counters of equal plans are added as they are, and the plan is written again
 * without being decompressed. Plans are equal if they differ in their path at most. Different plans
 * of one module stay apart, for the reader to combine. Listings are added in memory.
 *
 * Fractional weights are brought to a common denominator, so that all adding is exact. The one
 * division at the end is of derived counts: rounded counters would make up counts for code that
 * never ran. A plan of source is kept with its counters, and leaves that division to its reader. */
#include "profile/merge_files.h"

#include <string.h>
#include <xxhash.h>

#include "profile/counts.h"
#include "profile/listing.h"
#include "profile/merge.h"
#include "profile/plan.h"
#include "profile/plan_module.h"
#include "profile/profile_sum.h"
#include "profile/scale.h"
#include "profile/writer.h"

typedef struct {
    uint64_t key; /* a hash of all but the path */
    Bytes record;
    Plan plan;         /* within `record`, but for the path, which is the least of all */
    const char *input; /* the first that had it */
    Tally tally;
} PlanSum;

typedef struct {
    VEC(PlanSum) plans;
    IndexMap by_key, by_checksum;
    ProfileSum listed;
    const char *input;
    uint64_t weight;
    Arena arena;
} Merger;

static uint64_t plan_key(const Plan *plan)
{
    Bytes all = plan->chunks.bytes;
    uint64_t parts[] = {
        plan->is_of_source ? PLAN_OF_SOURCE + plan->divisor : plan->mode,
        plan->counter_count,
        plan->table_entries,
        XXH3_64bits(plan->identity.data, plan->identity.size),
        XXH3_64bits(plan->build_id.data, plan->build_id.size),
        XXH3_64bits(all.data + plan->chunks.position, reader_remaining(&plan->chunks))};
    return XXH3_64bits(parts, sizeof parts);
}

/* The header starts afresh: its runs and caveats go to the tally. */
static void keep_plan(Merger *merger, uint64_t key, uint64_t checksum, Bytes contents)
{
    RecordHeader header = {RECORD_PLAN, .size = sizeof header + contents.size, .plan = checksum};
    uint8_t *record = arena_reserve(&merger->arena, header.size, 1);
    memcpy(record, &header, sizeof header);
    contents.data = memcpy(record + sizeof header, contents.data, contents.size);

    PlanSum sum = {key, {record, header.size}, .input = merger->input};
    Error ignored;
    plan_open_summary(&sum.plan, contents, &ignored);
    map_put(&merger->arena, &merger->by_key, key, merger->plans.count);
    vec_push(&merger->arena, &merger->plans, sum);
}

static bool learn_plan(Merger *merger, const RecordFile *file, const StoredRecord *record,
                       Error *err)
{
    Buffer contents = {0};
    Plan plan;
    bool ok = plan_load(&plan, file, record, &contents, err);
    if (ok) {
        uint64_t key = plan_key(&plan);
        if (map_get(&merger->by_key, key) == NO_INDEX)
            keep_plan(merger, key, record->header.plan, buffer_bytes(&contents));
        uint32_t index = map_get(&merger->by_key, key);
        map_put(&merger->arena, &merger->by_checksum, record->header.plan, index);
        Plan *known = &merger->plans.items[index].plan;
        if (strcmp(plan.path, known->path) < 0)
            known->path = arena_printf(&merger->arena, "%s", plan.path);
    }
    buffer_free(&contents);
    return ok;
}

/* A known plan is still checked, or else the order would decide whether damage is found. */
static bool add_counters(Merger *merger, const RecordFile *file, const StoredRecord *records,
                         uint32_t count, Error *err)
{
    uint64_t checksum = records->header.plan;
    bool is_known = map_get(&merger->by_checksum, checksum) != NO_INDEX &&
                    records->header.kind == RECORD_PLAN && record_is_whole(file, records);
    if (!is_known && !learn_plan(merger, file, records, err))
        return false;
    PlanSum *sum = &merger->plans.items[map_get(&merger->by_checksum, checksum)];
    return tally_add_records(&sum->tally, &sum->plan, file, records, count, merger->weight, err);
}

static bool add_listing(Merger *merger, const RecordFile *file, const StoredRecord *record,
                        Error *err)
{
    Profile profile = {0};
    bool ok = listing_load(&profile, file, record, err);
    if (ok && merger->weight > 1)
        profile_multiply(&profile, merger->weight);
    if (ok)
        profile_sum_add(&merger->listed, &profile);
    profile_free(&profile);
    return ok;
}

static bool add_group(void *merger, const RecordFile *file, const StoredRecord *records,
                      uint32_t count, Error *err)
{
    return is_listing(&records->header) ? add_listing(merger, file, records, err)
                                        : add_counters(merger, file, records, count, err);
}

static bool add_file(Merger *merger, const char *path, uint64_t weight, Error *err)
{
    merger->input = path;
    merger->weight = weight;
    return read_record_groups(path, add_group, merger, err);
}

/* The modules of the result, with nothing in them. */
static Profile list_modules(const Merger *merger)
{
    Profile heads = {0};
    VEC_EACH (sum, &merger->plans) {
        if (sum->plan.is_of_source)
            continue;
        vec_push(&heads.arena, &heads.modules,
                 (ProfileModule){sum->plan.path, .mode = sum->plan.mode});
        memcpy(vec_last(&heads.modules).identity, sum->plan.identity.data, MODULE_IDENTITY_BYTES);
    }
    VEC_EACH (module, &merger->listed.profile.modules) {
        vec_push(&heads.arena, &heads.modules, *module);
        vec_last(&heads.modules).functions.count = 0;
    }
    merge_equal_modules(&heads);
    return heads;
}

static MergeSummary summarize(Merger *merger)
{
    Profile heads = list_modules(merger);
    MergeSummary summary = {.module_count = heads.modules.count,
                            .is_saturated = profile_mark_saturated(&merger->listed.profile)};
    const ProfileModule *modules = heads.modules.items;
    for (uint32_t start = 0, end = 0; start < heads.modules.count; start = end) {
        while (end < heads.modules.count && strcmp(modules[end].path, modules[start].path) == 0)
            end++;
        summary.rebuilt_count +=
            memcmp(modules[start].identity, modules[end - 1].identity, MODULE_IDENTITY_BYTES) != 0;
    }
    VEC_EACH (sum, &merger->plans) {
        summary.is_saturated |= sum->tally.is_saturated;
        summary.source_count += sum->plan.is_of_source;
    }
    profile_free(&heads);
    return summary;
}

static SummedCounts summed_counts(PlanSum *sum, uint64_t divisor, Arena *arena)
{
    divisor = count_product(sum->plan.divisor, divisor);
    return (SummedCounts){plan_restated(sum->record, sum->plan.path, divisor, arena),
                          sum->plan.counter_count, &sum->tally};
}

static void write_whole(Merger *merger, FILE *out)
{
    VEC(SummedCounts) plans = {0};
    VEC_EACH (sum, &merger->plans)
        vec_push(&merger->arena, &plans, summed_counts(sum, 1, &merger->arena));
    profile_sum_finish(&merger->listed);
    profile_write_sums(out, plans.items, plans.count, &merger->listed.profile);
}

static bool write_divided(Merger *merger, uint64_t divisor, FILE *out, Error *err)
{
    Profile *profile = &merger->listed.profile;
    VEC(SummedCounts) plans = {0};
    VEC_EACH (sum, &merger->plans) {
        if (sum->plan.is_of_source) {
            vec_push(&merger->arena, &plans, summed_counts(sum, divisor, &merger->arena));
            continue;
        }
        tally_finish(&sum->tally);
        if (!plan_add_module(profile, sum->plan, &sum->tally, err))
            return error_wrap(err, "%s", sum->input);
    }
    profile_sum_finish(&merger->listed);
    profile_mark_saturated(profile);
    profile_divide(profile, divisor);
    profile_write_sums(out, plans.items, plans.count, profile);
    return true;
}

/* The greatest fraction of one, in millionths, of which every weight is a multiple. */
static uint64_t common_unit(const MergeInputs *inputs)
{
    uint64_t unit = UNIT_WEIGHT;
    VEC_EACH (input, inputs)
        for (uint64_t other = input->weight, rest; other != 0; other = rest) {
            rest = unit % other;
            unit = other;
        }
    return unit;
}

bool merge_files(const MergeInputs *inputs, FILE *out, MergeSummary *summary, Error *err)
{
    Merger merger = {0};
    uint64_t unit = common_unit(inputs);
    bool ok = true;
    VEC_EACH (input, inputs)
        ok = ok && add_file(&merger, input->path, input->weight / unit, err);
    if (ok) {
        *summary = summarize(&merger);
        vec_sort_by_address(&merger.plans);
        if (unit == UNIT_WEIGHT)
            write_whole(&merger, out);
        else
            ok = write_divided(&merger, UNIT_WEIGHT / unit, out, err);
    }
    VEC_EACH (sum, &merger.plans)
        arena_free(&sum->tally.arena);
    profile_free(&merger.listed.profile);
    arena_free(&merger.arena);
    return ok;
}
