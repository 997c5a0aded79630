/* probe_table.c - the table of `hone probe`, and its list. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "report/names.h"
#include "report/numbers.h"
#include "report/probe_output.h"

enum { METRIC_WIDTH = 16, STATISTIC_WIDTH = 10, GAP = 2, AMPLE_LABEL_WIDTH = 48 };
enum { TOO_LONG_IN_FULL = 10000000 };

static const struct {
    const char *name;
    size_t offset;
    uint32_t rank; /* a narrow table keeps the lowest */
} STATISTICS[] = {{"sum", offsetof(Summary, sum), 1},       {"mean", offsetof(Summary, mean), 0},
                  {"stddev", offsetof(Summary, stddev), 6}, {"min", offsetof(Summary, min), 5},
                  {"median", offsetof(Summary, median), 4}, {"p99", offsetof(Summary, p99), 2},
                  {"max", offsetof(Summary, max), 3}};

typedef struct {
    const ProbeResult *result;
    bool is_final, names_modules;
    bool has_code; /* so sites say what they are, as a function may have the same name */
    int count_width;
    uint32_t statistic_count;
    Patterns lines;
    Arena *arena;
} Table;

static const char *in_units(Arena *arena, double number, const char *const *units, double step)
{
    for (; units[1] && fabs(number) >= step - 0.5; units++)
        number /= step;
    int decimals = fabs(number) >= 99.95 ? 0 : fabs(number) >= 9.995 ? 1 : 2;
    return arena_printf(arena, "%.*f%s", decimals, number, *units);
}

static const char *quantity(Arena *arena, double number, const Metric *metric, bool is_in_full)
{
    static const char *const times[] = {" ns", " us", " ms", " s", NULL};
    static const char *const sizes[] = {" B", " KB", " MB", " GB", " TB", NULL};
    static const char *const plain[] = {"", " k", " M", " G", " T", NULL};
    double size = fabs(number);
    if (!(size < 1e15) || (size < 0.1 && size > 0 && !*metric->unit))
        return arena_printf(arena, "%.3g", number);
    if (strcmp(metric->unit, "ns") == 0)
        return in_units(arena, number, times, 1000);
    bool is_size = strcmp(metric->unit, "bytes") == 0;
    bool is_small = size < (is_size ? 1024 : 1000) - 0.5;
    if (is_small ? number == round(number) : is_in_full && !is_size)
        return arena_printf(arena, "%.0f%s", number, is_size ? " B" : "");
    return in_units(arena, number, is_size ? sizes : plain, is_size ? 1024 : 1000);
}

static double statistic(const Summary *summary, size_t index)
{
    return *(const double *)((const char *)summary + STATISTICS[index].offset);
}

/* A line has plain numbers either all in full, or all with units, so that they compare by eye. */
static bool fits_in_full(const Summary *summary)
{
    for (size_t i = 0; i < COUNT(STATISTICS); i++)
        if (fabs(statistic(summary, i)) >= TOO_LONG_IN_FULL)
            return false;
    return true;
}

/* With no summary, their headings. */
static const char *statistics_of(const Table *table, const Summary *summary, const Metric *metric)
{
    const char *text = "";
    for (size_t i = 0; i < COUNT(STATISTICS); i++) {
        if (STATISTICS[i].rank >= table->statistic_count)
            continue;
        const char *cell = summary ? "-" : STATISTICS[i].name;
        if (summary && summary->values)
            cell = quantity(table->arena, statistic(summary, i), metric, fits_in_full(summary));
        text = arena_printf(table->arena, "%s %*s", text, STATISTIC_WIDTH - 1, cell);
    }
    return text;
}

static const char *label_of(const Table *table, const ProbeRow *row)
{
    Arena *arena = table->arena;
    const Probe *probe = row->probe;
    const char *label = table->names_modules
                            ? arena_printf(arena, "%s:%s", probe->module, probe->name)
                            : probe->name;
    if (probe->file)
        label = arena_printf(arena, "%s at %s:%u", label, basename(probe->file), probe->line);
    label = display_text(arena, label);
    if (probe->kind >= PROBE_INTERVAL && table->has_code)
        label = arena_printf(arena, "%s (%s)", label, probe_kind_name(probe->kind));
    if (probe->kind == PROBE_LOOP)
        label = arena_printf(arena, "%s, %s", label, counted(arena, row->rounds, "round"));
    if (table->is_final && row->unfinished)
        label = arena_printf(arena, "%s, %s unfinished", label, grouped(arena, row->unfinished));
    if (table->is_final && row->cut_short)
        label = arena_printf(arena, "%s, %s only up to a tail call", label,
                             grouped(arena, row->cut_short));
    return label;
}

static void add_line(Table *table, const char *count, const char *metric, const char *statistics,
                     const char *label)
{
    const char *middle = table->result->metrics->count > 1
                             ? arena_printf(table->arena, "  %-*s", METRIC_WIDTH, metric)
                             : "";
    vec_push(table->arena, &table->lines,
             arena_printf(table->arena, "%*s%s %s%s%s", table->count_width, count, middle,
                          statistics, *label ? "  " : "", label));
}

/* A row has a line for each metric of which it has values. */
static void add_row(Table *table, const ProbeRow *row)
{
    const Metrics *metrics = table->result->metrics;
    const char *count = grouped(table->arena, row->count), *label = label_of(table, row);
    for (uint32_t i = 0; i < metrics->count; i++) {
        if (!row->summaries[i].values && (i + 1 < metrics->count || !*count))
            continue;
        add_line(table, count, row->summaries[i].values ? metrics->items[i].name : "",
                 statistics_of(table, &row->summaries[i], &metrics->items[i]), label);
        count = label = "";
    }
}

static bool was_reached(const ProbeRow *row)
{
    return row->count || row->rounds;
}

/* Returns how many rows were reached. They come first. */
static uint32_t survey_rows(Table *table)
{
    const ProbeResult *result = table->result;
    uint32_t reached = 0;
    uint64_t most = 0;
    VEC_EACH (row, &result->rows) {
        if (!was_reached(row))
            break;
        reached++;
        most = MAX(most, row->count);
        table->names_modules |= strcmp(row->probe->module, result->rows.items->probe->module) != 0;
        table->has_code |= row->probe->kind < PROBE_INTERVAL;
    }
    table->count_width = (int)MAX(strlen("count"), strlen(grouped(table->arena, most)));
    return reached;
}

/* The labels come last, and the terminal cuts off what does not fit. */
static void leave_room_for_labels(Table *table, uint32_t row_count, const char *heading,
                                  uint32_t columns)
{
    size_t longest = strlen(heading);
    for (uint32_t i = 0; i < row_count; i++)
        longest = MAX(longest, strlen(label_of(table, &table->result->rows.items[i])));
    size_t rest = (size_t)table->count_width + 1 + GAP + MIN(longest, AMPLE_LABEL_WIDTH) +
                  (table->result->metrics->count > 1 ? GAP + METRIC_WIDTH : 0);
    while (table->statistic_count > 1 &&
           rest + (size_t)table->statistic_count * STATISTIC_WIDTH > columns)
        table->statistic_count--;
}

Patterns probe_table_lines(const ProbeResult *result, const ScreenArea *area, Arena *arena)
{
    Table table = {result, .is_final = !area, .statistic_count = COUNT(STATISTICS), .arena = arena};
    const Metrics *metrics = result->metrics;
    const char *heading =
        metrics->count > 1 ? "probe" : arena_printf(arena, "%s at", metrics->items[0].name);
    uint32_t reached = survey_rows(&table), shown = area ? MIN(reached, area->rows) : reached;
    if (area)
        leave_room_for_labels(&table, shown, heading, area->columns);
    if (reached)
        add_line(&table, "count", "metric", statistics_of(&table, NULL, NULL), heading);
    for (uint32_t i = 0; i < shown; i++)
        add_row(&table, &result->rows.items[i]);
    uint32_t idle = result->rows.count - reached;
    if (idle)
        vec_push(arena, &table.lines,
                 arena_printf(arena, "%s %s", counted(arena, idle, "probe"),
                              area ? "waiting" : "saw no event"));
    return table.lines;
}

void write_probe_list(const ProbeList *list, FILE *out)
{
    Arena arena = {0};
    VEC_EACH (item, &list->items) {
        const char *name = list->modules.count > 1
                               ? arena_printf(&arena, "%s:%s", item->module, item->name)
                               : item->name;
        fprintf(out, "%-8s %10s  %s", item->kind,
                item->address ? arena_printf(&arena, "0x%" PRIx64, item->address) : "",
                display_text(&arena, name));
        if (item->function)
            fprintf(out, "  in %s", display_name(&arena, item->function, 0));
        if (item->file)
            fprintf(out, "  at %s:%u", display_text(&arena, item->file), item->line);
        fputc('\n', out);
        arena_reset(&arena);
    }
    arena_free(&arena);
}
