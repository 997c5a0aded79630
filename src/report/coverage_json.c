/* coverage_json.c - source counts for scripts. */
#include <inttypes.h>

#include "report/coverage_output.h"
#include "report/names.h"
#include "report/places.h"
#include "report/report.h"

typedef struct {
    JsonWriter *json;
    const Coverage *coverage;
    uint32_t top;
    FILE *out;
    Arena file_arena, scratch;
} Writer;

static void put_totals(Writer *writer, const CoverageTotals *totals, bool with_functions)
{
    Row row = {.arena = &writer->scratch};
    describe_totals(totals, with_functions, &row);
    put_count(writer->json, "cost", totals->cost);
    begin_object(writer->json, "totals");
    put_fields(writer->json, &row);
    end_object(writer->json);
}

/* Few spans lie outside their function's file, and only those name theirs. */
static void put_span(Writer *writer, SourceSpan span, uint32_t home)
{
    if (span.file != home)
        put_text(
            writer->json, "file",
            display_text(&writer->scratch, writer->coverage->sum->files.items[span.file].path));
    put_count(writer->json, "line", span.line);
    put_count(writer->json, "column", span.column);
    put_count(writer->json, "end_line", span.end_line);
    put_count(writer->json, "end_column", span.end_column);
}

static void begin_item(JsonWriter *json)
{
    json->line_break = "\n      ";
    begin_object(json, NULL);
}

static void put_region(Writer *writer, const SourceRegion *region, uint32_t home)
{
    JsonWriter *json = writer->json;
    begin_item(json);
    put_text(json, "kind", region_kind_name(region->kind));
    put_span(writer, region->span, home);
    put_count(json, "count", region->count);
    put_flag(json, "in_macro", region->is_in_macro);
    end_object(json);
}

static void put_branch(Writer *writer, const SourceBranch *branch, uint32_t home)
{
    JsonWriter *json = writer->json;
    begin_item(json);
    put_text(json, "kind", branch->is_switch ? "switch" : "condition");
    put_span(writer, branch->span, home);
    put_flag(json, "in_macro", branch->is_in_macro);
    begin_array(json, "arms");
    VEC_EACH (arm, &branch->arms) {
        begin_object(json, NULL);
        put_span(writer, arm->span, home);
        put_count(json, "count", arm->count);
        end_object(json);
    }
    end_array(json);
    end_object(json);
}

static void put_function(Writer *writer, const SummedFunction *function)
{
    JsonWriter *json = writer->json;
    Arena *scratch = &writer->scratch;
    uint32_t home = function->span.file;
    json->line_break = "\n    ";
    begin_object(json, NULL);
    put_text(json, "name", display_text(scratch, function->name));
    put_text(json, "hash", arena_printf(scratch, "%016" PRIx64, function->hash));
    put_flag(json, "static", function->is_static);
    put_span(writer, function->span, home);
    put_text(json, "reason", display_optional(scratch, function->reason));
    if (function->reason) {
        put_null(json, "calls");
        put_null(json, "cost");
        put_null(json, "totals");
    } else {
        CoverageTotals totals = function_totals(function, scratch);
        put_count(json, "calls", function->calls);
        put_totals(writer, &totals, false);
    }
    begin_array(json, "regions");
    VEC_EACH (region, &function->code.regions)
        put_region(writer, region, home);
    end_array(json);
    begin_array(json, "branches");
    VEC_EACH (branch, &function->code.branches)
        put_branch(writer, branch, home);
    end_array(json);
    end_object(json);
    flush_json(json, writer->out);
    arena_reset(scratch);
}

static void put_lines(Writer *writer, const CoveredFile *file, const SourceText *text)
{
    JsonWriter *json = writer->json;
    begin_array(json, "lines");
    VEC_EACH (line, &file->lines) {
        begin_item(json);
        put_count(json, "line", line->line);
        put_count(json, "count", line->count);
        if (text)
            put_text(json, "text", display_source_line(&writer->file_arena, text, line->line));
        end_object(json);
    }
    end_array(json);
}

static void put_file(Writer *writer, const CoveredFile *file, const SourceText *text)
{
    JsonWriter *json = writer->json;
    const SummedFile *source = file->source;
    json->line_break = "\n  ";
    begin_object(json, NULL);
    put_text(json, "path", display_text(&writer->scratch, source->path));
    put_text(json, "reason", display_optional(&writer->scratch, source->reason));
    put_text(json, "text", text_state_name(source->text_state));
    put_count(json, "runs", source->runs);
    put_count(json, "versions", source->version_count);
    put_count(json, "functions_left_out", source->left_out);
    put_totals(writer, &file->totals, true);
    put_lines(writer, file, text);
    SummedFunctions functions = {file->functions.items, .count = file->functions.count};
    if (writer->top != ALL_ROWS) {
        vec_keep(&writer->file_arena, &functions);
        sort_summed_hottest_first(&functions);
    }
    begin_array(json, "functions");
    for (uint32_t i = 0; i < MIN(functions.count, writer->top); i++)
        put_function(writer, functions.items[i]);
    end_array(json);
    end_object(json);
    arena_reset(&writer->file_arena);
}

static void put_all(Writer *writer, const char *key, const SourceText *texts)
{
    JsonWriter *json = writer->json;
    const Coverage *coverage = writer->coverage;
    begin_object(json, key);
    put_text(json, "mode", SOURCE_MODE);
    Caveat caveats[MAX_CAVEATS];
    put_caveats(json, caveats, coverage_caveats(coverage, caveats));
    put_totals(writer, &coverage->totals, true);
    begin_array(json, "files");
    for (uint32_t i = 0; i < coverage->files.count; i++)
        put_file(writer, &coverage->files.items[i], texts ? &texts[i] : NULL);
    json->line_break = "\n";
    end_array(json);
    end_object(json);
    arena_free(&writer->file_arena);
    arena_free(&writer->scratch);
}

void put_coverage(JsonWriter *json, const char *key, const Coverage *coverage, uint32_t top,
                  FILE *out)
{
    put_all(&(Writer){json, coverage, top, .out = out}, key, NULL);
}

void put_coverage_with_text(JsonWriter *json, const char *key, const Coverage *coverage,
                            const SourceText *texts, FILE *out)
{
    put_all(&(Writer){json, coverage, ALL_ROWS, .out = out}, key, texts);
}
