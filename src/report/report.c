#include "report/report.h"

#include "report/annotation.h"
#include "report/coverage_output.h"
#include "report/source_annotation.h"

enum { REPORT_VERSION = 1 };

typedef struct {
    Study *study;
    const ReportOptions *options;
    Selection selection;
    Annotation *annotation; /* or NULL */
    SourceAnnotation source_annotation;
    FILE *out;
} Report;

static void print_overview(const Report *report)
{
    const Selection *selection = &report->selection;
    uint32_t top = report->options->top;
    bool has_printed = print_modules(&report->study->profile, selection, top, report->out);
    if (!selection->coverage.has_file || (has_printed && !selection->coverage.files.count))
        return;
    fputs(has_printed ? "\n" : "", report->out);
    print_coverage_overview(&selection->coverage, top, report->out);
}

static void put_overview(JsonWriter *json, const Report *report)
{
    uint32_t top = report->options->top;
    put_modules(json, report->study, &report->selection, top, report->out);
    if (report->study->profile.units.count > 0)
        put_coverage(json, "source", &report->selection.coverage, top, report->out);
}

static void write_text(const Report *report)
{
    const ReportOptions *options = report->options;
    if (report->annotation)
        print_annotation(report->annotation, report->out);
    if (report->annotation && report->source_annotation.texts)
        fputc('\n', report->out);
    if (report->source_annotation.texts)
        print_source_annotation(&report->source_annotation, report->out);
    if (options->annotate && options->tables.count > 0)
        fputc('\n', report->out);
    if (options->tables.count > 0)
        print_tables(report->study, &report->selection, &options->tables, options->top,
                     report->out);
    else if (!options->annotate)
        print_overview(report);
}

static void write_json(const Report *report)
{
    const ReportOptions *options = report->options;
    JsonWriter json = {0};
    begin_object(&json, NULL);
    put_count(&json, "version", REPORT_VERSION);
    if (report->annotation)
        put_annotation(&json, report->annotation);
    if (report->source_annotation.texts)
        put_coverage_with_text(&json, "source_annotation", &report->source_annotation.coverage,
                               report->source_annotation.texts, report->out);
    if (options->tables.count > 0)
        put_tables(&json, report->study, &report->selection, &options->tables, options->top,
                   report->out);
    else if (!options->annotate)
        put_overview(&json, report);
    finish_json(&json, report->out);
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

static bool check_tables(const Report *report, Error *err)
{
    if (report->selection.has_module || !report->selection.coverage.has_file)
        return true;
    VEC_EACH (kind, &report->options->tables)
        if (!source_kind(*kind))
            return error_set(err,
                             "counts from hone cc have no table '%s'; for them --by takes module, "
                             "function and line",
                             (*kind)->name);
    return true;
}

/* A name that both a binary and the source have is shown for each. */
static bool find_annotated(Report *report, FoundFunction *found, Arena *arena, Error *err)
{
    Study *study = report->study;
    const Selection *selection = &report->selection;
    const char *wanted = report->options->annotate;
    SourceAnnotation *source = &report->source_annotation;
    if (!selection->coverage.has_file)
        return find_function(study, selection, wanted, found, err);
    if (!find_source_annotation(source, study, selection, wanted, false, arena, err))
        return false;
    Error binary_error;
    if (find_function(study, selection, wanted, found, &binary_error) || source->texts)
        return true;
    if (!find_source_annotation(source, study, selection, wanted, true, arena, err))
        return false;
    if (source->texts)
        return true;
    if (selection->has_module)
        return error_set(err, "%s", binary_error.message);
    return error_set(
        err, "no function or source file has the name '%s'; --by function,module lists them",
        wanted);
}

bool report_write(Study *study, const ReportOptions *options, FILE *out, Error *err)
{
    Arena arena = {0};
    Report report = {study, options, .out = out};
    FoundFunction found = {0};
    bool ok = select_functions(&report.selection, study, options->modules, options->functions,
                               &arena, err) &&
              check_match(&report, err) && check_tables(&report, err) &&
              (!options->annotate || find_annotated(&report, &found, &arena, err));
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
