#include "probe/metrics.h"

#include <string.h>

#include "base/prefixes.h"

static const Metric KNOWN[MAX_METRICS] = {
#define X(id, text, unit_text, nature)                                                             \
    {.name = #text, .unit = (unit_text), .source = STANDARD_##id},
    SOURCES(X)
#undef X
        {.name = "value", .unit = "", .source = STANDARD_COUNT}};

#define LISTED(id, name, unit, nature) #name ", "

const char *metric_names(void)
{
    return SOURCES(LISTED) "value";
}

static const Metric *find_metric(const char *name, Error *err)
{
    const char *plain = without_start(name, "hone_");
    for (const Metric *known = KNOWN; known < KNOWN + COUNT(KNOWN); known++)
        if (strcmp(known->name, plain) == 0)
            return known;
    error_set(err, "there is no metric '%s'; choose from %s", name, metric_names());
    return NULL;
}

static Patterns split_names(const Patterns *lists, Arena *arena)
{
    Patterns names = {0};
    VEC_EACH (list, lists) {
        char *rest = arena_printf(arena, "%s", *list);
        for (const char *name; (name = strsep(&rest, ","));)
            vec_push(arena, &names, name);
    }
    return names;
}

bool metrics_are_known(const Patterns *names, Arena *arena, Error *err)
{
    Patterns split = split_names(names, arena);
    VEC_EACH (name, &split)
        if (!find_metric(*name, err))
            return false;
    return true;
}

static bool add_metric(Metrics *metrics, const char *name, Error *err)
{
    const Metric *known = find_metric(name, err);
    if (!known)
        return false;
    for (uint32_t i = 0; i < metrics->count; i++)
        if (metrics->items[i].source == known->source)
            return true;
    bool is_source = known->source != STANDARD_COUNT;
    bool is_the_machines = is_source && known->source != STANDARD_PREDICTED;
    const char *lack = is_the_machines ? hone_source_prepare(known->source) : NULL;
    metrics->items[metrics->count] = *known;
    metrics->items[metrics->count++].scale = is_source ? hone_source_scale(known->source) : 1;
    return !lack || error_set(err, "cannot measure %s: %s", known->name, lack);
}

static void place_readings(Metrics *metrics, RoutineSettings *settings)
{
    *settings = (RoutineSettings){.reading_count = 1,
                                  .sources = {STANDARD_WALL},
                                  .wall_needs_kernel = hone_source_wall_needs_kernel};
    for (int source = STANDARD_CYCLES + !settings->wall_needs_kernel; source < STANDARD_COUNT;
         source++)
        for (Metric *metric = metrics->items; metric < metrics->items + metrics->count; metric++)
            if ((int)metric->source == source) {
                metric->reading = settings->reading_count++;
                settings->sources[metric->reading] = (uint8_t)source;
            }
}

bool metrics_choose(const Patterns *names, Metrics *metrics, RoutineSettings *settings, Error *err)
{
    Arena arena = {0};
    const char *lack = hone_source_prepare(STANDARD_WALL);
    bool ok = !lack || error_set(err, "cannot read the clock: %s", lack);
    *metrics = (Metrics){0};
    Patterns split = split_names(names, &arena);
    VEC_EACH (name, &split)
        ok = ok && add_metric(metrics, *name, err);
    if (ok && !metrics->count)
        ok = add_metric(metrics, KNOWN[STANDARD_WALL].name, err);
    place_readings(metrics, settings);
    arena_free(&arena);
    return ok;
}

/* No other metric has this in its name, and metrics_choose refuses what is none. */
bool probe_needs_predictor(const Patterns *metrics)
{
    VEC_EACH (list, metrics)
        if (strstr(*list, KNOWN[STANDARD_PREDICTED].name))
            return true;
    return false;
}
