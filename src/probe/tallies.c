#include "probe/tallies.h"

#include <math.h>
#include <string.h>
#include <sys/mman.h>
#include <xxhash.h>

#include "base/hash.h"
#include "metrics/accumulators.h"

enum { MAX_WAITING = 128 };

struct Accumulator {
    Moments moments;
    Histogram histogram;
};

static const char *copy_text(Tallies *tallies, const char *text)
{
    return text ? arena_printf(&tallies->arena, "%s", text) : NULL;
}

/* Two processes may have one module rewritten twice. */
static uint64_t identity_of(const Probe *probe)
{
    uint64_t facts[] = {probe->kind, probe->address, probe->selectors, hash_text(probe->name),
                        hash_text(probe->module)};
    return XXH3_64bits(facts, sizeof facts);
}

static Tally *new_tally(Tallies *tallies, const Probe *probe)
{
    Tally *tally = arena_array(&tallies->arena, Tally, 1);
    *tally = (Tally){.is_measured = probe->selectors & tallies->selectors->measured,
                     .is_context = probe->selectors & tallies->selectors->contexts,
                     .number = tallies->items.count,
                     .probe = *probe};
    tally->probe.name = copy_text(tallies, probe->name);
    tally->probe.module = copy_text(tallies, probe->module);
    tally->probe.file = copy_text(tallies, probe->file);
    return tally;
}

Tally *tallies_add(Tallies *tallies, Probe *probe)
{
    uint64_t identity = identity_of(probe);
    uint32_t number = map_get(&tallies->by_identity, identity);
    if (number == NO_INDEX) {
        Tally *tally = new_tally(tallies, probe);
        number = tally->number;
        vec_push(&tallies->arena, &tallies->items, tally);
        map_put(&tallies->arena, &tallies->by_identity, identity, number);
    }
    probe->tally = number + 1;
    return tallies->items.items[number];
}

/* ---- Events ---- */

/* A mapping, as few pages of a histogram are ever touched. */
static void make_accumulators(const Tallies *tallies, Tally *tally)
{
    void *memory = mmap(NULL, tallies->metrics.count * sizeof(Accumulator), PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED)
        hone_fail("no memory for the values of %u probes", tallies->items.count);
    tally->values = memory;
}

static inline void add_value(const Tallies *tallies, Tally *tally, uint32_t metric, double value)
{
    if (!tally->values)
        make_accumulators(tallies, tally);
    moments_add(&tally->values[metric].moments, value);
    histogram_add(&tally->values[metric].histogram, value);
}

static uint64_t nanoseconds(const Tallies *tallies, uint64_t reading)
{
    bool is_sound = reading > tallies->origin && reading != NO_READING;
    return is_sound ? (uint64_t)((double)(reading - tallies->origin) * tallies->wall_scale) : 0;
}

static ProbeEvent event_of(const Tallies *tallies, const Tally *tally, uint64_t start, uint64_t end,
                           const Occasion *occasion)
{
    ProbeEvent event = {.probe = &tally->probe,
                        .number = tally->number,
                        .pid = occasion->pid,
                        .tid = occasion->tid,
                        .start_ns = nanoseconds(tallies, start),
                        .end_ns = nanoseconds(tallies, MAX(start, end)),
                        .is_nested = occasion->is_nested,
                        .value = NAN};
    for (uint32_t i = 0; i < MAX_METRICS; i++)
        event.metrics[i] = NAN;
    return event;
}

static inline bool has_change(const Metric *metric, const uint64_t *start, const uint64_t *end)
{
    uint64_t first = start[metric->reading], last = end[metric->reading];
    return metric->source != STANDARD_COUNT && first != NO_READING && last != NO_READING &&
           source_is_unbroken(metric->source, first, last);
}

static inline double change_of(const Metric *metric, const uint64_t *start, const uint64_t *end)
{
    return (double)(int64_t)(end[metric->reading] - start[metric->reading]) * metric->scale;
}

/* Apart, so that the sums alone stay quick. */
__attribute__((noinline)) static void tell_interval(const Tallies *tallies, const Tally *tally,
                                                    const uint64_t *start, const uint64_t *end,
                                                    const Occasion *occasion)
{
    ProbeEvent event = event_of(tallies, tally, start[0], end[0], occasion);
    for (uint32_t i = 0; i < tallies->metrics.count; i++)
        if (has_change(&tallies->metrics.items[i], start, end))
            event.metrics[i] = change_of(&tallies->metrics.items[i], start, end);
    tallies->sink.event(tallies->sink.context, &event);
}

void tally_interval(Tallies *tallies, Tally *tally, const uint64_t *start, const uint64_t *end,
                    const Occasion *occasion)
{
    tally->finished++;
    for (uint32_t i = 0; i < tallies->metrics.count; i++) {
        const Metric *metric = &tallies->metrics.items[i];
        if (has_change(metric, start, end))
            add_value(tallies, tally, i, change_of(metric, start, end));
        else
            tallies->failed_readings[i] += metric->source != STANDARD_COUNT;
    }
    if (tallies->sink.event)
        tell_interval(tallies, tally, start, end, occasion);
}

/* Two loops, so that the moments stay in registers and the buckets are known early. */
static void add_durations(Accumulator *values, const uint64_t *ticks, size_t count, double scale)
{
    uint16_t buckets[MAX_WAITING];
    double first = count ? (double)(int64_t)ticks[0] * scale : 0;
    Moments moments = hone_moments_begin_batch(&values->moments, first);
    for (size_t i = 0; i < count; i++) {
        double value = (double)(int64_t)ticks[i] * scale;
        moments_add_to_batch(&moments, value);
        buckets[i] = (uint16_t)histogram_bucket(value);
    }
    values->moments = moments;
    for (size_t i = 0; i < count; i++)
        values->histogram.counts[buckets[i]]++;
}

static void add_waiting(const Tallies *tallies, Tally *tally)
{
    if (!tally->values)
        make_accumulators(tallies, tally);
    for (uint32_t i = 0; i < tallies->metrics.count; i++)
        if (tallies->metrics.items[i].source != STANDARD_COUNT)
            add_durations(&tally->values[i], tally->waiting, tally->waiting_count,
                          tallies->metrics.items[i].scale);
    tally->count += tally->waiting_count;
    tally->finished += tally->waiting_count;
    tally->waiting_count = 0;
}

void tally_durations(Tallies *tallies, const Duration *durations, size_t count)
{
    for (const Duration *next = durations, *end = next + count; next < end;) {
        Tally *tally = next->tally;
        if (!tally->waiting)
            tally->waiting = arena_reserve(&tallies->arena, MAX_WAITING, sizeof *tally->waiting);
        uint64_t *waiting = tally->waiting;
        uint32_t filled = tally->waiting_count;
        do
            waiting[filled++] = next++->ticks;
        while (next < end && next->tally == tally && filled < MAX_WAITING);
        tally->waiting_count = filled;
        if (filled == MAX_WAITING)
            add_waiting(tallies, tally);
    }
}

void tally_unfinished(const Tallies *tallies, const Tally *tally, uint64_t start,
                      uint64_t last_seen, const Occasion *occasion)
{
    if (!tallies->sink.event)
        return;
    ProbeEvent event = event_of(tallies, tally, start, last_seen, occasion);
    event.is_unfinished = true;
    tallies->sink.event(tallies->sink.context, &event);
}

/* NaN for a running total, which means nothing at a point. */
static double at_point(const Metric *metric, const uint64_t *readings, double value)
{
    if (metric->source == STANDARD_COUNT)
        return value;
    uint64_t reading = readings[metric->reading];
    return metric->source == STANDARD_RESIDENT && reading != NO_READING ? (double)reading : NAN;
}

void tally_point(Tallies *tallies, Tally *tally, const uint64_t *readings, double value,
                 const Occasion *occasion)
{
    const Metrics *metrics = &tallies->metrics;
    tally->count++;
    tally->finished++;
    for (uint32_t i = 0; i < metrics->count; i++) {
        double own = at_point(&metrics->items[i], readings, value);
        if (isfinite(own))
            add_value(tallies, tally, i, own);
    }
    if (!tallies->sink.event)
        return;
    ProbeEvent event = event_of(tallies, tally, readings[0], readings[0], occasion);
    event.value = value;
    for (uint32_t i = 0; i < metrics->count; i++)
        event.metrics[i] = at_point(&metrics->items[i], readings, value);
    tallies->sink.event(tallies->sink.context, &event);
}

/* ---- Reading ---- */

static Summary summarize(const Accumulator *values)
{
    const Moments *moments = &values->moments;
    if (!moments->count)
        return (Summary){0};
    return (Summary){.values = moments->count,
                     .sum = moments->sum,
                     .min = moments->min,
                     .max = moments->max,
                     .mean = hone_moments_mean(moments),
                     .stddev = hone_moments_stddev(moments),
                     .median = hone_histogram_quantile(&values->histogram, moments, 0.5),
                     .p90 = hone_histogram_quantile(&values->histogram, moments, 0.9),
                     .p99 = hone_histogram_quantile(&values->histogram, moments, 0.99)};
}

static ProbeRow row_of(const Tallies *tallies, const Tally *tally, Arena *arena)
{
    ProbeRow row = {.probe = &tally->probe,
                    .count = tally->count,
                    .unfinished = tally->count - tally->finished,
                    .cut_short = tally->cut_short,
                    .rounds = tally->rounds,
                    .summaries = arena_array(arena, Summary, tallies->metrics.count)};
    for (uint32_t i = 0; tally->values && i < tallies->metrics.count; i++)
        row.summaries[i] = summarize(&tally->values[i]);
    return row;
}

static int greatest_first(const void *left, const void *right)
{
    const ProbeRow *a = left, *b = right;
    const Summary *first = a->summaries, *second = b->summaries;
    int order = compare_numbers(second->values > 0, first->values > 0);
    order = order ? order : (first->sum < second->sum) - (first->sum > second->sum);
    order = order ? order : compare_numbers(b->count, a->count);
    order = order ? order : compare_numbers(b->rounds, a->rounds);
    order = order ? order : strcmp(a->probe->module, b->probe->module);
    order = order ? order : strcmp(a->probe->name, b->probe->name);
    order = order ? order : compare_numbers(a->probe->kind, b->probe->kind);
    return order ? order : compare_numbers(a->probe->address, b->probe->address);
}

static void add_rows(Tallies *tallies, const ModuleNotes *notes, IndexMap *rows,
                     ProbeResult *result, Arena *arena)
{
    for (Probe *probe = notes->probes; probe; probe = probe->next) {
        if (!probe->works || !(probe->selectors & tallies->selectors->measured))
            continue;
        Tally *tally = tally_of(tallies, probe);
        if (tally->waiting_count)
            add_waiting(tallies, tally);
        uint32_t row = map_get(rows, tally->number);
        if (row >= result->rows.count) {
            row = result->rows.count;
            map_put(arena, rows, tally->number, row);
            vec_push(arena, &result->rows, row_of(tallies, tally, arena));
        }
        if (probe->rounds)
            result->rows.items[row].rounds += hone_counter_total(probe->rounds);
    }
}

ProbeResult tallies_read(Tallies *tallies, Arena *arena)
{
    ProbeResult result = {.metrics = &tallies->metrics};
    IndexMap rows = {0};
    const hone_module *module;
    for (size_t i = 0; (module = hone_module_at(i)); i++)
        if (hone_module_data(module))
            add_rows(tallies, hone_module_data(module), &rows, &result, arena);
    vec_sort(&result.rows, greatest_first);
    return result;
}
