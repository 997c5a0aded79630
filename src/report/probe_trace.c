/* probe_trace.c - Chrome's JSON trace format. A thread's complete events must nest, so an interval
 * that overlaps another becomes a pair of async events, which get a track of their own. */
#include <math.h>

#include "report/names.h"
#include "report/probe_output.h"

enum { FLUSH_BYTES = 1 << 16 };

static void begin_trace(Trace *trace)
{
    if (trace->has_begun)
        return;
    trace->has_begun = true;
    begin_object(&trace->json, NULL);
    put_text(&trace->json, "displayTimeUnit", "ns");
    begin_array(&trace->json, "traceEvents");
}

static void begin_event(Trace *trace, const char *phase, const char *name, int pid, int tid)
{
    JsonWriter *json = &trace->json;
    begin_trace(trace);
    if (json->text.size > FLUSH_BYTES)
        flush_json(json, trace->out);
    json->line_break = "\n";
    begin_object(json, NULL);
    put_text(json, "ph", phase);
    put_text(json, "name", name);
    put_count(json, "pid", (uint64_t)pid);
    put_count(json, "tid", (uint64_t)tid);
}

static const char *name_of(Trace *trace, const ProbeEvent *event)
{
    while (trace->names.count <= event->number)
        vec_push(&trace->arena, &trace->names, NULL);
    const char **name = &trace->names.items[event->number];
    return *name ? *name : (*name = display_text(&trace->arena, event->probe->name));
}

static void begin_timed(Trace *trace, const char *phase, const ProbeEvent *event, uint64_t ns)
{
    begin_event(trace, phase, name_of(trace, event), event->pid, event->tid);
    put_text(&trace->json, "cat", probe_kind_name(event->probe->kind));
    put_thousandths(&trace->json, "ts", ns);
}

/* Wall time shows by itself. */
static void end_with_metrics(JsonWriter *json, const ProbeEvent *event)
{
    const Metrics *metrics = probe_metrics();
    begin_object(json, "args");
    for (uint32_t i = 0; i < metrics->count; i++) {
        StandardSource source = metrics->items[i].source;
        if (isfinite(event->metrics[i]) && source != STANDARD_WALL && source != STANDARD_COUNT)
            put_precise(json, metrics->items[i].name, event->metrics[i]);
    }
    if (isfinite(event->value))
        put_precise(json, "value", event->value);
    if (event->is_unfinished)
        put_flag(json, "unfinished", true);
    end_object(json);
    end_object(json);
}

static void put_counter(Trace *trace, const ProbeEvent *event, const char *key, double value)
{
    if (!isfinite(value))
        return;
    begin_timed(trace, "C", event, event->start_ns);
    begin_object(&trace->json, "args");
    put_precise(&trace->json, key, value);
    end_object(&trace->json);
    end_object(&trace->json);
}

static void put_point(Trace *trace, const ProbeEvent *event)
{
    const Metrics *metrics = probe_metrics();
    begin_timed(trace, "i", event, event->start_ns);
    put_text(&trace->json, "s", "t");
    end_with_metrics(&trace->json, event);
    put_counter(trace, event, "value", event->value);
    for (uint32_t i = 0; i < metrics->count; i++)
        if (metrics->items[i].source != STANDARD_COUNT)
            put_counter(trace, event, metrics->items[i].name, event->metrics[i]);
}

static void put_async_id(Trace *trace)
{
    begin_object(&trace->json, "id2");
    put_address(&trace->json, "local", trace->last_id);
    end_object(&trace->json);
}

static void put_event(void *context, const ProbeEvent *event)
{
    Trace *trace = context;
    if (event->probe->kind == PROBE_POINT) {
        put_point(trace, event);
    } else if (event->is_nested) {
        begin_timed(trace, "X", event, event->start_ns);
        put_thousandths(&trace->json, "dur", event->end_ns - event->start_ns);
        end_with_metrics(&trace->json, event);
    } else {
        trace->last_id++;
        begin_timed(trace, "b", event, event->start_ns);
        put_async_id(trace);
        end_with_metrics(&trace->json, event);
        begin_timed(trace, "e", event, event->end_ns);
        put_async_id(trace);
        end_object(&trace->json);
    }
}

static void put_name(void *context, int pid, int tid, const char *name)
{
    static const char *const kinds[] = {"thread_name", "process_name"};
    Trace *trace = context;
    Arena arena = {0};
    for (int i = 0; i < 1 + (pid == tid); i++) {
        begin_event(trace, "M", kinds[i], pid, tid);
        begin_object(&trace->json, "args");
        put_text(&trace->json, "name", display_text(&arena, name));
        end_object(&trace->json);
        end_object(&trace->json);
    }
    arena_free(&arena);
}

EventSink trace_sink(Trace *trace)
{
    return (EventSink){put_event, put_name, trace};
}

void trace_finish(Trace *trace)
{
    begin_trace(trace);
    trace->json.line_break = "\n";
    end_array(&trace->json);
    finish_json(&trace->json, trace->out);
    arena_free(&trace->arena);
}
