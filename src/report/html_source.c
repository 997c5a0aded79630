/* html_source.c - the chunks of source counts: one that lists files and functions, and one for each
 * file. A line comes in pieces, cut where the marking changes, since the page could not tell from
 * the text that it gets where a column of bytes is. */
#include "report/coverage_words.h"
#include "report/html_page.h"
#include "report/names.h"
#include "report/places.h"
#include "report/source_remarks.h"

/* page/counted.js knows these numbers. */
typedef enum { MARK_NONE, MARK_PARTLY_MISSED, MARK_MISSED, MARK_KINDS } Mark;

#define TOTALS_COLUMNS                                                                             \
    "linesRun lines regionsRun regions branchesRun branches functionsRun functions cost"

static void put_totals(JsonWriter *row, const CoverageTotals *totals)
{
    put_counts(row, totals->lines.run, totals->lines.all, totals->regions.run, totals->regions.all,
               totals->branches.run, totals->branches.all, totals->functions.run,
               totals->functions.all, totals->cost);
}

static void put_notes(Chunk *chunk, const Notes *notes)
{
    begin_table(chunk, "notes", "text");
    VEC_EACH (note, notes)
        put_text(begin_row(chunk), NULL, *note);
}

static void put_functions(Chunk *chunk, const Coverage *coverage)
{
    Arena scratch = {0};
    begin_table(chunk, "functions", "name reason file line calls " TOTALS_COLUMNS);
    VEC_EACH (file, &coverage->files)
        VEC_EACH (each, &file->functions) {
            const SummedFunction *function = *each;
            CoverageTotals totals = function_totals(function, &scratch);
            JsonWriter *row = begin_row(chunk);
            put_text(row, NULL, display_text(&scratch, function->name));
            put_text(row, NULL, display_optional(&scratch, function->reason));
            put_counts(row, file - coverage->files.items, function->span.line, function->calls);
            put_totals(row, &totals);
            arena_reset(&scratch);
        }
    arena_free(&scratch);
}

void put_counted_lists(Chunk *chunk, const Subject *subject)
{
    const Coverage *coverage = &subject->page->selection.coverage;
    Arena *arena = subject->scratch;
    begin_table(chunk, "totals", "unmeasured " TOTALS_COLUMNS);
    JsonWriter *row = begin_row(chunk);
    put_text(row, NULL, count_unmeasured(coverage, arena));
    put_totals(row, &coverage->totals);
    Notes notes = coverage_notes(coverage, arena);
    put_notes(chunk, &notes);
    begin_table(chunk, "files", "path reason text id " TOTALS_COLUMNS);
    VEC_EACH (file, &coverage->files) {
        row = begin_row(chunk);
        put_text(row, NULL, display_text(arena, file->source->path));
        put_text(row, NULL, display_optional(arena, file->source->reason));
        put_text(row, NULL, text_state_name(file->source->text_state));
        put_count(row, NULL, file - coverage->files.items);
        put_totals(row, &file->totals);
    }
    put_functions(chunk, coverage);
}

/* Goes through the text and its sorted regions in step. */
typedef struct {
    const SourceRegion *next, *end;
    uint64_t reaches[MARK_KINDS]; /* the furthest end of the regions that have begun */
} Marker;

static uint64_t position(uint32_t line, uint32_t column)
{
    return (uint64_t)line << 32 | column;
}

static Mark mark_at(Marker *marker, uint64_t place)
{
    for (; marker->next != marker->end; marker->next++) {
        const SourceSpan *span = &marker->next->span;
        if (position(span->line, span->column) > place)
            break;
        uint64_t *reach =
            &marker->reaches[marker->next->is_in_macro ? MARK_PARTLY_MISSED : MARK_MISSED];
        if (marker->next->count == 0)
            *reach = MAX(*reach, position(span->end_line, span->end_column));
    }
    if (marker->reaches[MARK_MISSED] > place)
        return MARK_MISSED;
    return marker->reaches[MARK_PARTLY_MISSED] > place ? MARK_PARTLY_MISSED : MARK_NONE;
}

/* Indentation is never marked. */
static void put_pieces(JsonWriter *row, Marker *marker, uint32_t number, const char *line,
                       Arena *scratch)
{
    size_t start = 0, column = 0;
    Mark mark = MARK_NONE;
    begin_array(row, NULL);
    for (size_t i = strspn(line, " \t");; i++) {
        Mark next = line[i] ? mark_at(marker, position(number, (uint32_t)i + 1)) : MARK_KINDS;
        if (next != mark && i > start) {
            put_count(row, NULL, mark);
            put_text(row, NULL, display_source_piece(scratch, line + start, i - start, &column));
            start = i;
        }
        mark = next;
        if (!line[i])
            break;
    }
    end_array(row);
}

void put_counted_file(Chunk *chunk, const Subject *subject)
{
    const CoveredFile *file = &subject->page->selection.coverage.files.items[subject->index];
    const SourceText *text = &subject->page->counted_texts[subject->index];
    Notes notes = file_notes(file->source, subject->scratch);
    if (file->source->text_state == TEXT_CURRENT && !text->path)
        vec_push(subject->scratch, &notes, "the text did not fit in the page; see --module");
    put_notes(chunk, &notes);

    const SourceRegion *regions = file->code.regions.items;
    Marker marker = {regions, .end = regions + file->code.regions.count};
    begin_table(chunk, "text", "pieces");
    for (uint32_t i = 0; i < text->lines.count; i++)
        put_pieces(begin_row(chunk), &marker, i + 1, text->lines.items[i], subject->scratch);
    begin_table(chunk, "counts", "line count");
    VEC_EACH (line, &file->lines)
        put_counts(begin_row(chunk), line->line, line->count);
    SourceRemarks remarks = find_remarks(file, text, subject->scratch);
    begin_table(chunk, "remarks", "remark line isMiss");
    VEC_EACH (remark, &remarks) {
        JsonWriter *row = begin_row(chunk);
        put_text(row, NULL, remark->text);
        put_counts(row, remark->span.line, remark->is_miss);
    }
}
