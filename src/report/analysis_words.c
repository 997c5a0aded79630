#include "report/analysis_words.h"

#include <string.h>

#include "base/out_of_memory.h"
#include "report/names.h"
#include "report/numbers.h"

enum { LOCATION_COLUMNS = 16 };

const char *odds_source_name(OddsSource source)
{
    static const char *const names[] = {
        [ODDS_EQUAL] = "equal", [ODDS_PROFILE] = "profile",     [ODDS_WEIGHTS] = "weights",
        [ODDS_LOOP] = "loop",   [ODDS_RARE_CODE] = "rare code", [ODDS_POINTER] = "pointer",
        [ODDS_ZERO] = "zero",   [ODDS_FLOAT] = "float"};
    return names[source];
}

const char *dependence_kind_name(DependenceKind kind)
{
    static const char *const names[] = {[DEPENDENCE_VALUE] = "value",
                                        [DEPENDENCE_MEMORY] = "memory",
                                        [DEPENDENCE_CONTROL] = "control"};
    return names[kind];
}

const char *bottleneck_name(Bottleneck bottleneck)
{
    static const char *const names[] = {
        [BOUND_BY_CHAIN] = "chain", [BOUND_BY_UNITS] = "units", [BOUND_BY_ISSUE] = "issue"};
    return names[bottleneck];
}

static const char *chain_words(const LoopDigest *loop, Arena *arena)
{
    const char *words = "a loop-carried chain";
    uint32_t count = loop->speed.chain_count;
    for (uint32_t i = 0; i < MIN(count, CHAIN_FORMS); i++) {
        const char *form = loop->chain_forms[i];
        words =
            arena_printf(arena, "%s%s %.*s", words, i ? "," : ":", (int)strcspn(form, " "), form);
    }
    return count > CHAIN_FORMS ? arena_printf(arena, "%s, …", words) : words;
}

static const char *units_words(uint32_t units, const Model *model, Arena *arena)
{
    const char *name = model_units_name(model, units, arena);
    int count = __builtin_popcount(units);
    return count > 1 ? arena_printf(arena, "the %d %s units", count, name)
                     : arena_printf(arena, "the unit %s", name);
}

const char *bottleneck_words(const LoopDigest *loop, const Model *model, Arena *arena)
{
    if (loop->speed.bottleneck == BOUND_BY_ISSUE && loop->speed.is_fetch_bound)
        return arena_printf(arena,
                            "issue, which fetches %u a cycle up to a jump or a cache line's end",
                            model_resources(model)->fetch_width);
    if (loop->speed.bottleneck == BOUND_BY_ISSUE)
        return arena_printf(arena, "the issue width of %u", model_resources(model)->issue_width);
    return display_text(arena, loop->speed.bottleneck == BOUND_BY_CHAIN
                                   ? chain_words(loop, arena)
                                   : units_words(loop->speed.units, model, arena));
}

const char *unit_name(const Resources *resources, uint8_t unit)
{
    return unit < resources->unit_count ? resources->unit_names[unit] : NULL;
}

const char *dependence_location(const FrontFunction *function, const Dependence *dependence)
{
    bool is_named = dependence->kind == DEPENDENCE_VALUE && function->location_names;
    return is_named ? function->location_names[dependence->location] : NULL;
}

bool is_branch(const Findings *findings, uint32_t block)
{
    uint32_t first = findings->first_edges[block];
    return first != NO_INDEX && findings->next_edges[first] != NO_INDEX;
}

const char *place_words(BlockPlace place, Arena *arena)
{
    if (!place.file || !place.line)
        return NULL;
    return display_text(arena, arena_printf(arena, "%s:%u", basename(place.file), place.line));
}

const bool *mark_critical_path(const Findings *findings, uint32_t block)
{
    const Timing *timing = &findings->analysis.blocks[block].timing;
    bool *marks = arena_array(findings->scratch, bool, findings->function->blocks[block].count);
    for (uint32_t i = 0; i < timing->critical_count; i++)
        marks[timing->critical_path[i]] = true;
    return marks;
}

const char *odds_words(double probability, Arena *arena)
{
    return arena_printf(arena, "%s%%", decimal(arena, 100 * probability));
}

const char *dependence_words(const Findings *findings, const Dependence *dependence)
{
    Arena *arena = findings->scratch;
    if (dependence->kind == DEPENDENCE_CONTROL)
        return NULL;
    const char *location = dependence_location(findings->function, dependence);
    const char *through = location ? clipped(arena, display_text(arena, location), LOCATION_COLUMNS)
                                   : dependence_kind_name(dependence->kind);
    return arena_printf(arena, "%s: %s", through, decimal(arena, dependence->delay));
}

const char *block_title(const Findings *findings, uint32_t index)
{
    Arena *arena = findings->scratch;
    const FrontBlock *block = &findings->function->blocks[index];
    const char *name = display_text(arena, block->name);
    const char *place = place_words((BlockPlace){block->name, block->file, block->line}, arena);
    return place ? arena_printf(arena, "%s (%s)", name, place) : name;
}

const char *block_figures(const Findings *findings, uint32_t index)
{
    Arena *arena = findings->scratch;
    const BlockAnalysis *block = &findings->analysis.blocks[index];
    return arena_printf(arena, "frequency %s, wcet %s, length %s, ILP %s, scheduled in %s",
                        decimal(arena, block->frequency), decimal(arena, block->timing.wcet),
                        decimal(arena, block->timing.length), decimal(arena, block->timing.ilp),
                        counted(arena, block->schedule.length, "cycle"));
}

const char *loop_verdict(const Findings *findings, uint32_t index)
{
    Arena *arena = findings->scratch;
    const LoopDigest *loop = &findings->digest.loops.items[index];
    return arena_printf(arena, "Loop at %s: %s cycle%s an iteration, limited by %s%s",
                        block_title(findings, findings->analysis.loops[index].header),
                        decimal(arena, loop->speed.cycles), loop->speed.cycles == 1 ? "" : "s",
                        bottleneck_words(loop, findings->analyzer->model, arena),
                        loop->is_innermost ? "" : " (with one round of its inner loops)");
}

const char *loop_bounds(const LoopSpeed *speed, Arena *arena)
{
    return arena_printf(arena, "the chain needs %s, the units %s, and issuing %s",
                        decimal(arena, speed->bounds[BOUND_BY_CHAIN]),
                        decimal(arena, speed->bounds[BOUND_BY_UNITS]),
                        decimal(arena, speed->bounds[BOUND_BY_ISSUE]));
}

bool has_block(const FrontFunction *function, const Patterns *blocks)
{
    for (uint32_t i = 0; i < function->graph.node_count; i++)
        if (patterns_match(blocks, function->blocks[i].name))
            return true;
    return false;
}

bool check_blocks_matched(const Totals *totals, const Patterns *blocks, Error *err)
{
    return totals->has_text || blocks->count == 0 ||
           error_set(err, "no block matches --block '%s'", blocks->items[0]);
}

static ssize_t append_to_buffer(void *buffer, const char *data, size_t size)
{
    write_bytes(buffer, data, size);
    return (ssize_t)size;
}

FILE *stream_into(Buffer *buffer)
{
    FILE *stream = fopencookie(buffer, "w", (cookie_io_functions_t){.write = append_to_buffer});
    if (!stream)
        run_out_of_memory();
    return stream;
}
