/* probe_json.c - the result of `hone probe`, and its list, as docs/probe.md describes them. */
#include "report/names.h"
#include "report/probe_output.h"

static void put_summary(JsonWriter *json, const char *key, const Summary *summary)
{
    if (!summary->values) {
        put_null(json, key);
        return;
    }
    begin_object(json, key);
    put_count(json, "values", summary->values);
    put_precise(json, "sum", summary->sum);
    put_precise(json, "min", summary->min);
    put_precise(json, "max", summary->max);
    put_precise(json, "mean", summary->mean);
    put_precise(json, "stddev", summary->stddev);
    put_precise(json, "median", summary->median);
    put_precise(json, "p90", summary->p90);
    put_precise(json, "p99", summary->p99);
    end_object(json);
}

static void begin_entry(JsonWriter *json, const Listed *item, Arena *arena)
{
    arena_reset(arena);
    json->line_break = "\n  ";
    begin_object(json, NULL);
    put_text(json, "kind", item->kind);
    put_text(json, "name", display_text(arena, item->name));
    put_text(json, "module", display_text(arena, item->module));
    put_address_or_null(json, "address", item->address);
    put_text(json, "file", display_optional(arena, item->file));
    put_index(json, "line", item->file ? item->line : NO_INDEX);
}

static void put_row(JsonWriter *json, const ProbeRow *row, const Metrics *metrics, Arena *arena)
{
    const Probe *probe = row->probe;
    begin_entry(json,
                &(Listed){probe_kind_name(probe->kind), probe->name, probe->module, NULL,
                          probe->file, probe->line, probe->address},
                arena);
    put_count(json, "count", row->count);
    put_count(json, "unfinished", row->unfinished);
    put_count(json, "cut_short", row->cut_short);
    if (probe->kind == PROBE_LOOP) {
        put_count(json, "depth", probe->depth);
        put_count(json, "rounds", row->rounds);
    }
    begin_object(json, "metrics");
    for (uint32_t i = 0; i < metrics->count; i++)
        put_summary(json, metrics->items[i].name, &row->summaries[i]);
    end_object(json);
    end_object(json);
}

static void end_document(JsonWriter *json, Arena *arena, FILE *out)
{
    json->line_break = "\n";
    end_array(json);
    finish_json(json, out);
    arena_free(arena);
}

void write_probe_json(const ProbeResult *result, FILE *out)
{
    JsonWriter json = {0};
    Arena arena = {0};
    begin_object(&json, NULL);
    begin_object(&json, "units");
    for (uint32_t i = 0; i < result->metrics->count; i++)
        put_text(&json, result->metrics->items[i].name, result->metrics->items[i].unit);
    end_object(&json);
    begin_array(&json, "probes");
    VEC_EACH (row, &result->rows)
        put_row(&json, row, result->metrics, &arena);
    end_document(&json, &arena, out);
}

void write_probe_list_json(const ProbeList *list, FILE *out)
{
    JsonWriter json = {0};
    Arena arena = {0};
    begin_object(&json, NULL);
    begin_array(&json, "probes");
    VEC_EACH (item, &list->items) {
        begin_entry(&json, item, &arena);
        put_text(&json, "function",
                 item->function ? display_name(&arena, item->function, 0) : NULL);
        end_object(&json);
    }
    end_document(&json, &arena, out);
}
