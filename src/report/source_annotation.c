#include "report/source_annotation.h"

#include "base/hash.h"
#include "base/prefixes.h"
#include "report/coverage_words.h"
#include "report/names.h"
#include "report/numbers.h"
#include "report/places.h"
#include "report/source_remarks.h"

enum { MATCHES_NAMED = 4, MIN_COUNT_WIDTH = 5 };

typedef struct {
    const SummedFile *file;
    const char *name; /* NULL for all of it */
} Match;

typedef VEC(Match) Matches;

/* The variants of a function are one match. */
static void match_functions(Matches *matches, const SourceSum *sum, const Selection *selection,
                            const char *wanted, bool as_pattern, Arena *arena)
{
    IndexMap seen = {0};
    VEC_EACH (function, &sum->functions) {
        const SummedFile *file = &sum->files.items[function->span.file];
        if (as_pattern ? !patterns_match(&(Patterns){&wanted, 1, 1}, function->name)
                       : strcmp(wanted, function->name) != 0)
            continue;
        uint64_t key = hash_numbers(function->span.file, hash_text(function->name));
        if (patterns_match_file(&selection->modules, file->path) && map_get(&seen, key) == NO_INDEX)
            vec_push(arena, matches, (Match){file, function->name});
        map_put(arena, &seen, key, 0);
    }
}

/* By whole parts. */
static bool path_ends_with(const char *path, const char *end)
{
    end = without_start(end, "./");
    size_t length = strlen(path), wanted = strlen(end);
    return wanted <= length && strcmp(path + length - wanted, end) == 0 &&
           (wanted == length || path[length - wanted - 1] == '/');
}

static void match_files(Matches *matches, const SourceSum *sum, const Selection *selection,
                        const char *wanted, bool as_pattern, Arena *arena)
{
    VEC_EACH (file, &sum->files)
        if (patterns_match_file(&selection->modules, file->path) &&
            (as_pattern ? patterns_match_file(&(Patterns){&wanted, 1, 1}, file->path)
                        : path_ends_with(file->path, wanted)))
            vec_push(arena, matches, (Match){.file = file});
}

static bool refuse_several(const Matches *matches, const char *wanted, Arena *arena, Error *err)
{
    const char *list = "";
    for (uint32_t i = 0; i < MIN(matches->count, MATCHES_NAMED); i++) {
        const Match *match = &matches->items[i];
        list =
            arena_printf(arena, "%s%s%s%s%s", list, i ? "; " : "", match->name ? match->name : "",
                         match->name ? " in " : "", match->file->path);
    }
    return error_set(err, "'%s' fits %u %s; choose one by its name or with --module: %s%s", wanted,
                     matches->count, matches->items->name ? "functions" : "files", list,
                     matches->count > MATCHES_NAMED ? "; ..." : "");
}

bool find_source_annotation(SourceAnnotation *annotation, Study *study, const Selection *selection,
                            const char *wanted, bool as_pattern, Arena *arena, Error *err)
{
    const SourceSum *sum = selection->coverage.sum;
    Matches matches = {0};
    match_functions(&matches, sum, selection, wanted, as_pattern, arena);
    if (matches.count == 0)
        match_files(&matches, sum, selection, wanted, as_pattern, arena);
    if (matches.count != 1)
        return matches.count == 0 || refuse_several(&matches, wanted, arena, err);

    Match match = matches.items[0];
    CoverageChoice choice = {.files = {&(const char *){match.file->path}, 1, 1}};
    if (match.name)
        choice = (CoverageChoice){.functions = {&match.name, 1, 1}, .home = match.file};
    *annotation =
        (SourceAnnotation){cover_source(sum, choice, arena), .is_whole_file = !match.name};
    annotation->texts = arena_array(arena, SourceText, annotation->coverage.files.count);
    for (uint32_t i = 0; i < annotation->coverage.files.count; i++)
        annotation->texts[i] =
            summed_file_text(annotation->coverage.files.items[i].source, &study->search, arena);
    return annotation->coverage.files.count > 0 ||
           error_set(err, "%s has no code that is counted", match.file->path);
}

/* With the text, all the lines from the first to the last of what is shown. Without it, only those
 * of which something is known. */
static AddressVec choose_lines(const CoveredFile *file, const SourceText *text,
                               const SourceRemarks *remarks, bool is_whole, Arena *arena)
{
    AddressVec lines = {0};
    VEC_EACH (line, &file->lines)
        vec_push(arena, &lines, line->line);
    VEC_EACH (remark, remarks)
        vec_push(arena, &lines, remark->span.line);
    uint64_t first = is_whole ? 1 : UINT32_MAX, last = is_whole ? UINT32_MAX : 0;
    VEC_EACH (line, &lines) {
        first = MIN(first, *line);
        last = MAX(last, *line);
    }
    VEC_EACH (function, &file->functions)
        last = MAX(last, (*function)->span.end_line);
    for (uint64_t line = first; line <= MIN(last, text->lines.count); line++)
        vec_push(arena, &lines, line);
    addresses_sort_unique(&lines);
    return lines;
}

static void print_lines(const CoveredFile *file, const SourceText *text, bool is_whole,
                        Arena *arena, FILE *out)
{
    SourceRemarks remarks = find_remarks(file, text, arena);
    AddressVec lines = choose_lines(file, text, &remarks, is_whole, arena);
    uint64_t most = 0;
    VEC_EACH (line, &file->lines)
        most = MAX(most, line->count);
    int width = (int)MAX(strlen(grouped(arena, most)), MIN_COUNT_WIDTH);
    if (lines.count > 0)
        fprintf(out, "\n  %*s %6s\n", width, "count", "line");
    uint32_t next = 0;
    VEC_EACH (number, &lines) {
        const CoveredLine *line = covered_line(file, (uint32_t)*number);
        const char *count = !line ? "" : line->count ? grouped(arena, line->count) : "never";
        const char *shown = display_source_line(arena, text, *number);
        shown = shown ? shown : "";
        fprintf(out, "  %*s %6u%s%s\n", width, count, (uint32_t)*number, *shown ? "  " : "", shown);
        for (; next < remarks.count && remarks.items[next].span.line == *number; next++)
            fprintf(out, "  %*s %6s  %s\n", width, "", remarks.items[next].is_miss ? "!" : ";",
                    remarks.items[next].text);
    }
}

static void print_file(const CoveredFile *file, const SourceText *text, bool is_whole, Arena *arena,
                       FILE *out)
{
    if (!is_whole && file->functions.count)
        fprintf(out, "%s in ", display_text(arena, file->functions.items[0]->name));
    fprintf(out, "%s\n", display_text(arena, file->source->path));
    Notes notes = file_notes(file->source, arena);
    VEC_EACH (note, &notes)
        fprintf(out, "  Note: %s.\n", *note);
    if (file->lines.count) {
        Row row = {.arena = arena};
        describe_totals(&file->totals, is_whole, &row);
        print_rows(&(Rows){&row, 1, 1}, out);
    }
    print_lines(file, text, is_whole, arena, out);
}

void print_source_annotation(const SourceAnnotation *annotation, FILE *out)
{
    const Coverage *coverage = &annotation->coverage;
    Arena arena = {0};
    for (uint32_t i = 0; i < coverage->files.count; i++) {
        fputs(i ? "\n" : "", out);
        print_file(&coverage->files.items[i], &annotation->texts[i], annotation->is_whole_file,
                   &arena, out);
    }
    Caveat caveats[MAX_CAVEATS];
    for (uint32_t i = 0, count = coverage_caveats(coverage, caveats); i < count; i++)
        fprintf(out, "%sNote: %s.\n", i ? "" : "\n", caveats[i].text);
    arena_free(&arena);
}
