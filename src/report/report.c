#include "report/report.h"

#include "report/annotation.h"

enum { REPORT_VERSION = 1 };

typedef struct {
    Study *study;
    const ReportOptions *options;
    Selection selection;
    Annotation *annotation; /* or NULL */
    FILE *out;
} Report;

static void write_text(const Report *report)
{
    const ReportOptions *options = report->options;
    if (report->annotation)
        print_annotation(report->annotation, report->out);
    if (report->annotation && options->tables.count > 0)
        fputc('\n', report->out);
    if (options->tables.count > 0)
        print_tables(report->study, &report->selection, &options->tables, options->top,
                     report->out);
    else if (!report->annotation)
        print_modules(&report->study->profile, &report->selection, options->top, report->out);
}

static void write_json(const Report *report)
{
    const ReportOptions *options = report->options;
    JsonWriter json = {0};
    begin_object(&json, NULL);
    put_count(&json, "version", REPORT_VERSION);
    if (report->annotation)
        put_annotation(&json, report->annotation);
    if (options->tables.count > 0)
        put_tables(&json, report->study, &report->selection, &options->tables, options->top,
                   report->out);
    else if (!report->annotation)
        put_modules(&json, report->study, &report->selection, options->top, report->out);
    end_object(&json);
    write_byte(&json.text, '\n');
    flush_json(&json, report->out);
    buffer_free(&json.text);
}

/* In the table of calls, a pattern may also name an import. */
static bool check_match(const Report *report, Error *err)
{
    bool ok = report->selection.has_match;
    VEC_EACH (kind, &report->options->tables)
        ok |= *kind == &CALL_TABLE;
    return ok || error_set(err, "no function matches --function '%s'",
                           report->options->functions.items[0]);
}

bool report_write(Study *study, const ReportOptions *options, FILE *out, Error *err)
{
    Arena arena = {0};
    Report report = {study, options, .out = out};
    FoundFunction found = {0};
    bool ok = select_functions(&report.selection, &study->profile, options->modules,
                               options->functions, &arena, err) &&
              check_match(&report, err) &&
              (!options->annotate ||
               find_function(study, &report.selection, options->annotate, &found, err));
    if (found.function) {
        report.annotation = arena_array(&arena, Annotation, 1);
        annotation_open(report.annotation, study, found);
    }
    if (ok && options->as_json)
        write_json(&report);
    else if (ok)
        write_text(&report);
    if (report.annotation)
        annotation_close(report.annotation);
    arena_free(&arena);
    return ok;
}
