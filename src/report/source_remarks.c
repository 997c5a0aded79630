#include "report/source_remarks.h"

#include <string.h>

#include "report/coverage_words.h"
#include "report/names.h"
#include "report/numbers.h"

enum { QUOTE_COLUMNS = 40, QUOTE_BYTES = 4 * QUOTE_COLUMNS + 4 };

typedef struct {
    const CoveredFile *file;
    const SourceText *text;
    SourceRemarks remarks;
    uint32_t measured_line; /* the last whose length was needed */
    size_t line_length;
    Arena *arena;
} Remarker;

/* The start of what the span holds, with a space before it; or nothing. */
static const char *quote(Remarker *remarker, SourceSpan span)
{
    if (span.file != remarker->file->number || span.line == 0 ||
        span.line > remarker->text->lines.count)
        return "";
    const char *line = remarker->text->lines.items[span.line - 1];
    if (remarker->measured_line != span.line)
        remarker->line_length = strlen(line);
    remarker->measured_line = span.line;
    size_t length = remarker->line_length, start = span.column - 1;
    size_t end = span.end_line == span.line ? MIN(span.end_column - 1, length) : length;
    if (start >= end)
        return "";
    Arena *arena = remarker->arena;
    char *part = arena_printf(arena, "%.*s%s", (int)MIN(end - start, QUOTE_BYTES), line + start,
                              span.end_line == span.line ? "" : " …");
    for (char *tab = part; (tab = strchr(tab, '\t'));)
        *tab = ' ';
    return arena_printf(arena, " `%s`", clipped(arena, display_text(arena, part), QUOTE_COLUMNS));
}

static const char *span_text(Remarker *remarker, SourceSpan span)
{
    Arena *arena = remarker->arena;
    const char *end_line =
        span.end_line == span.line ? "" : arena_printf(arena, "%u:", span.end_line);
    return arena_printf(arena, "%u:%u-%s%u%s", span.line, span.column, end_line, span.end_column,
                        quote(remarker, span));
}

static void add_remark(Remarker *remarker, SourceSpan span, bool is_miss, const char *text)
{
    vec_push(remarker->arena, &remarker->remarks,
             (SourceRemark){span, text, is_miss, remarker->remarks.count});
}

static void remark_on(Remarker *remarker, SourceSpan span, bool is_miss, const char *what)
{
    add_remark(remarker, span, is_miss,
               arena_printf(remarker->arena, "%s %s", span_text(remarker, span), what));
}

static const char *times(uint64_t count, const char *verb, Arena *arena)
{
    return count ? arena_printf(arena, "%s %s", verb, counted(arena, count, "time"))
                 : arena_printf(arena, "never %s", verb);
}

/* All that one use of a macro holds has the same span, so it is told of together. */
static void remark_on_macro(Remarker *remarker, SourceSpan span, Covered covered, const char *noun,
                            const char *verb)
{
    Arena *arena = remarker->arena;
    remark_on(remarker, span, covered.run < covered.all,
              arena_printf(arena, "in the macro, %s of %s %s", grouped(arena, covered.run),
                           counted(arena, covered.all, noun), verb));
}

static void remark_on_regions(Remarker *remarker)
{
    const SourceRegion *region = remarker->file->code.regions.items;
    for (const SourceRegion *end = region + remarker->file->code.regions.count; region != end;) {
        SourceSpan span = region->span;
        const CoveredLine *line = covered_line(remarker->file, span.line);
        Covered inside = {0};
        bool is_missed = line && line->count == 0;
        for (; region != end && compare_source_spans(&region->span, &span) == 0; region++) {
            inside.all += region->is_in_macro;
            inside.run += region->is_in_macro && region->count;
            is_missed |= !region->is_in_macro && !region->count;
            if (!region->is_in_macro && line && region->count != line->count)
                remark_on(remarker, span, !region->count,
                          times(region->count, "ran", remarker->arena));
        }
        if (inside.run < inside.all && (inside.run || !is_missed))
            remark_on_macro(remarker, span, inside, "region", "ran");
    }
}

static void remark_on_branch(Remarker *remarker, const SourceBranch *branch)
{
    Arena *arena = remarker->arena;
    const SourceArm *arms = branch->arms.items;
    if (!branch->is_switch) {
        remark_on(remarker, branch->span, !arms[0].count || !arms[1].count,
                  arena_printf(arena, "%strue %s, false %s",
                               branch->is_in_macro ? "in the macro, " : "",
                               grouped(arena, arms[0].count), grouped(arena, arms[1].count)));
        return;
    }
    VEC_EACH (arm, &branch->arms) {
        bool has_label = compare_source_spans(&arm->span, &branch->span) != 0;
        add_remark(remarker, branch->span, !arm->count,
                   arena_printf(arena, "%u:%u switch to %s %s", branch->span.line,
                                branch->span.column,
                                has_label ? span_text(remarker, arm->span) : "no label",
                                times(arm->count, "taken", arena)));
    }
}

/* That a branch was never reached shows in its line or its region. */
static void remark_on_branches(Remarker *remarker)
{
    const SourceBranch *next = remarker->file->code.branches.items;
    for (const SourceBranch *end = next + remarker->file->code.branches.count; next != end;) {
        const SourceBranch *first = next;
        Covered arms = {0};
        do {
            arms.all += next->arms.count;
            VEC_EACH (arm, &next->arms)
                arms.run += arm->count > 0;
            next++;
        } while (next != end && first->is_in_macro &&
                 compare_source_spans(&next->span, &first->span) == 0);
        if (arms.run == 0)
            continue;
        if (next - first > 1 || (first->is_in_macro && first->is_switch))
            remark_on_macro(remarker, first->span, arms, "branch arm", "taken");
        else
            remark_on_branch(remarker, first);
    }
}

static int compare_remarks(const void *left, const void *right)
{
    const SourceRemark *a = left, *b = right;
    int order = compare_source_spans(&a->span, &b->span);
    return order ? order : compare_numbers(a->sequence, b->sequence);
}

SourceRemarks find_remarks(const CoveredFile *file, const SourceText *text, Arena *arena)
{
    Remarker remarker = {file, text, .arena = arena};
    VEC_EACH (each, &file->functions)
        if ((*each)->reason)
            add_remark(&remarker, (*each)->span, false,
                       arena_printf(arena, "%s is not measured: %s",
                                    display_text(arena, (*each)->name),
                                    display_text(arena, (*each)->reason)));
    remark_on_regions(&remarker);
    remark_on_branches(&remarker);
    vec_sort(&remarker.remarks, compare_remarks);
    return remarker.remarks;
}
