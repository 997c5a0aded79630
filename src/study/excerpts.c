#include "study/excerpts.h"

#include "study/line_counts.h"

enum { LONGEST_GAP_SHOWN = 6 };

typedef struct {
    const SourceMap *map;
    Excerpts lines;
    IndexMap numbers;         /* of the lines */
    const DebugFunction *own; /* or NULL */
    uint32_t last_own_line;
    Arena *arena;
} Excerpting;

static bool is_position(uint32_t file, uint32_t line)
{
    return file != NO_INDEX && line > 0;
}

static ExcerptLine *line_at(Excerpting *excerpting, uint32_t file, uint32_t line)
{
    uint64_t key = (uint64_t)file << 32 | line;
    uint32_t number = map_get(&excerpting->numbers, key);
    if (number == NO_INDEX) {
        number = excerpting->lines.count;
        map_put(excerpting->arena, &excerpting->numbers, key, number);
        vec_push(excerpting->arena, &excerpting->lines, (ExcerptLine){.file = file, .line = line});
    }
    return &excerpting->lines.items[number];
}

/* A function that was inlined into itself has the same line at several levels. */
static bool is_further_in(const InlineFrame *frames, uint32_t level)
{
    for (uint32_t i = 0; i < level; i++)
        if (frames[i].position.file == frames[level].position.file &&
            frames[i].position.line == frames[level].position.line)
            return true;
    return false;
}

static void add_instruction(Excerpting *excerpting, const SourceRow *row, uint64_t cost)
{
    InlineFrame frames[MAX_INLINE_FRAMES];
    uint32_t depth = inline_stack(excerpting->map, row, frames);
    if (depth > 0 && !excerpting->own)
        excerpting->own = frames[depth - 1].function;
    for (uint32_t level = 0; level < depth; level++) {
        const DebugFunction *function = frames[level].function;
        SourcePosition position = frames[level].position;
        if (function && is_position(function->file, function->line))
            line_at(excerpting, function->file, function->line);
        if (!is_position(position.file, position.line) || is_further_in(frames, level))
            continue;
        ExcerptLine *line = line_at(excerpting, position.file, position.line);
        line->has_code = true;
        line->own_cost += level == 0 ? cost : 0;
        line->total_cost += cost;
        if (function && function == excerpting->own && position.file == function->file)
            excerpting->last_own_line = MAX(excerpting->last_own_line, position.line);
    }
}

static void add_costs(Excerpting *excerpting, const Listing *listing, ProfileMode mode)
{
    VEC_EACH (block, &listing->blocks)
        for (uint32_t i = 0; i < block->instruction_count; i++) {
            const ListedInstruction *instruction =
                &listing->instructions.items[block->first_instruction + i];
            add_instruction(excerpting, instruction->source,
                            mode == PROFILE_SAMPLE ? instruction->samples : block->count);
        }
}

static void add_counts(Excerpting *excerpting, Lister *lister, const Listing *listing)
{
    if (!listing->has_graph) {
        VEC_EACH (line, &excerpting->lines)
            line->has_count =
                line->has_code && !listing->function->reason && lister->mode != PROFILE_SAMPLE;
        return;
    }
    uint64_t entry = listing->function->address;
    LineCounts counts = count_lines_in(lister->study, lister->module, &(AddressVec){&entry, 1, 1},
                                       excerpting->arena);
    VEC_EACH (count, &counts) {
        if (!is_position(count->file, count->line))
            continue;
        ExcerptLine *line = line_at(excerpting, count->file, count->line);
        line->has_count = true;
        line->count = count->count;
    }
}

static int compare_lines(const void *left, const void *right, void *own_file)
{
    const ExcerptLine *a = left, *b = right;
    uint32_t first = *(const uint32_t *)own_file;
    int order = compare_numbers(a->file != first, b->file != first);
    if (order == 0)
        order = compare_numbers(a->file, b->file);
    return order ? order : compare_numbers(a->line, b->line);
}

static bool is_gap_shown(const Excerpting *excerpting, const ExcerptLine *before,
                         const ExcerptLine *after)
{
    const DebugFunction *own = excerpting->own;
    return before->file == after->file &&
           (after->line - before->line - 1 <= LONGEST_GAP_SHOWN ||
            (own && own->file == before->file && own->line > 0 && before->line >= own->line &&
             after->line <= excerpting->last_own_line));
}

static Excerpts add_text(const Excerpting *excerpting, SourceCache *cache)
{
    Excerpts all = {0};
    VEC_EACH (line, &excerpting->lines) {
        const char *path = excerpting->map->files.items[line->file];
        line->text = cached_source_line(cache, path, line->line);
        if (line->text && all.count > 0 && is_gap_shown(excerpting, line - 1, line))
            for (uint32_t number = line[-1].line + 1; number < line->line; number++)
                vec_push(excerpting->arena, &all,
                         (ExcerptLine){line->file, number,
                                       .text = cached_source_line(cache, path, number)});
        if (line->text || line->has_code || line->has_count)
            vec_push(excerpting->arena, &all, *line);
    }
    return all;
}

Excerpts excerpt_source(Lister *lister, const Listing *listing, SourceCache *cache, Arena *arena)
{
    Excerpting excerpting = {.map = lister->source, .arena = arena};
    if (!lister->source)
        return excerpting.lines;
    add_costs(&excerpting, listing, lister->mode);
    add_counts(&excerpting, lister, listing);
    uint32_t own_file = excerpting.own ? excerpting.own->file : NO_INDEX;
    if (excerpting.lines.count > 1)
        qsort_r(excerpting.lines.items, excerpting.lines.count, sizeof(ExcerptLine), compare_lines,
                &own_file);
    return add_text(&excerpting, cache);
}
