#include "profile/source_plan.h"

#include "profile/counts.h"
#include "profile/flow_model.h"

typedef struct {
    Reader reader;
    const uint64_t *counters;
    uint64_t counter_count, counters_used, divisor;
    SourceUnit *unit;
    Arena *arena, scratch;
} UnitReader;

static uint32_t below(UnitReader *in, uint64_t number, uint64_t limit)
{
    in->reader.failed |= number >= limit;
    return in->reader.failed ? 0 : (uint32_t)number;
}

static uint32_t read_below(UnitReader *in, uint64_t limit)
{
    return below(in, read_uleb(&in->reader), limit);
}

/* Each item takes a byte at least, which bounds the memory. */
#define read_list(in, vec)                                                                         \
    ((vec)->count = (vec)->capacity = read_below(in, reader_remaining(&(in)->reader)),             \
     (vec)->items = arena_zeroed((in)->arena, (vec)->count, sizeof *(vec)->items))

static const char *read_text(UnitReader *in)
{
    return arena_printf(in->arena, "%s", read_string(&in->reader));
}

static const char *read_reason(UnitReader *in)
{
    const char *text = read_text(in);
    return text[0] ? text : NULL;
}

static SourceSpan read_span(UnitReader *in, uint32_t first_line)
{
    SourceSpan span = {.file = read_below(in, in->unit->files.count)};
    span.line = below(in, first_line + (uint64_t)read_sleb(&in->reader), NO_INDEX);
    span.column = read_below(in, NO_INDEX);
    span.end_line = span.line + read_below(in, NO_INDEX - span.line);
    span.end_column = read_below(in, NO_INDEX);
    return span;
}

static void read_graph(UnitReader *in, ProfileFunction *graph)
{
    Arena *scratch = &in->scratch;
    for (uint32_t count = read_below(in, reader_remaining(&in->reader)); count > 0; count--) {
        uint8_t flags = read_byte(&in->reader);
        ProfileBlock block = {.counter =
                                  flags & STORED_HAS_COUNTER ? graph->counter_count++ : NO_INDEX,
                              .is_entry = flags & STORED_IS_ENTRY,
                              .may_leave = flags & STORED_MAY_LEAVE};
        vec_push(scratch, &graph->blocks, block);
    }
    uint32_t from = 0, limit = graph->blocks.count;
    for (uint32_t count = read_below(in, reader_remaining(&in->reader)); count > 0; count--) {
        uint32_t counter =
            read_byte(&in->reader) & STORED_HAS_COUNTER ? graph->counter_count++ : NO_INDEX;
        from = below(in, from + (uint64_t)read_sleb(&in->reader), limit);
        uint32_t to = below(in, from + (uint64_t)read_sleb(&in->reader), limit);
        vec_push(scratch, &graph->edges, (ProfileEdge){.from = from, .to = to, .counter = counter});
    }
    in->reader.failed |= !limit || graph->counter_count > in->counter_count - in->counters_used;
}

static void divide_counts(ProfileFunction *graph, uint64_t divisor)
{
    graph->calls = count_quotient(graph->calls, divisor);
    VEC_EACH (block, &graph->blocks)
        block->count = count_quotient(block->count, divisor);
    VEC_EACH (edge, &graph->edges)
        edge->count = count_quotient(edge->count, divisor);
}

static bool count_graph(UnitReader *in, ProfileFunction *graph)
{
    bool is_cut_off = false;
    in->reader.failed = in->reader.failed || !derive_counts(graph, in->counters + in->counters_used,
                                                            &is_cut_off, &in->scratch);
    if (in->divisor > 1)
        divide_counts(graph, in->divisor);
    in->counters_used += graph->counter_count;
    in->unit->caveats |= is_cut_off ? CAVEAT_CUT_OFF : 0;
    return !in->reader.failed;
}

static void read_branch(UnitReader *in, const ProfileFunction *graph, uint32_t first_line,
                        SourceBranch *branch)
{
    uint8_t flags = read_byte(&in->reader);
    branch->is_switch = flags & STORED_IS_SWITCH;
    branch->is_in_macro = flags & STORED_BRANCH_IN_MACRO;
    branch->span = read_span(in, first_line);
    branch->key = (uint32_t)read_unsigned(&in->reader, sizeof branch->key);
    read_list(in, &branch->arms);
    in->reader.failed |= branch->is_switch ? !branch->arms.count : branch->arms.count != 2;
    VEC_EACH (arm, &branch->arms) {
        arm->edge = read_below(in, graph->edges.count);
        arm->span = branch->is_switch ? read_span(in, first_line) : branch->span;
        arm->count = in->reader.failed ? 0 : graph->edges.items[arm->edge].count;
    }
}

static void read_function(UnitReader *in, SourceFunction *function)
{
    ProfileFunction graph = {0};
    function->name = read_text(in);
    function->reason = read_reason(in);
    function->span = read_span(in, 0);
    function->is_static = read_byte(&in->reader) & 1;
    function->hash = read_unsigned(&in->reader, sizeof function->hash);
    if (function->reason)
        return;
    arena_reset(&in->scratch);
    read_graph(in, &graph);
    if (!count_graph(in, &graph))
        return;
    function->calls = graph.calls;
    read_list(in, &function->regions);
    VEC_EACH (region, &function->regions) {
        uint8_t flags = read_byte(&in->reader);
        region->is_in_macro = flags & STORED_REGION_IN_MACRO;
        region->kind = (uint8_t)below(in, flags >> STORED_KIND_SHIFT, REGION_LABEL + 1);
        region->span = read_span(in, function->span.line);
        region->key = (uint32_t)read_unsigned(&in->reader, sizeof region->key);
        region->block = read_below(in, graph.blocks.count);
        region->count = graph.blocks.items[region->block].count;
    }
    read_list(in, &function->branches);
    VEC_EACH (branch, &function->branches)
        read_branch(in, &graph, function->span.line, branch);
}

static bool read_unit(UnitReader *in, Bytes bytes)
{
    SourceUnit *unit = in->unit;
    in->reader = reader_over(bytes);
    unit->reason = read_reason(in);
    read_list(in, &unit->files);
    VEC_EACH (file, &unit->files) {
        file->path = read_text(in);
        file->digest = read_unsigned(&in->reader, sizeof file->digest);
    }
    read_list(in, &unit->functions);
    for (uint32_t i = 0; i < unit->functions.count && !in->reader.failed; i++)
        read_function(in, &unit->functions.items[i]);
    return !in->reader.failed && unit->files.count;
}

bool source_plan_add_units(Profile *profile, Plan plan, const Tally *tally, Error *err)
{
    UnitReader in = {.counters = tally->counters,
                     .counter_count = plan.counter_count,
                     .divisor = plan.divisor,
                     .arena = &profile->arena};
    Buffer chunk = {0};
    bool ok = true;
    while (ok && reader_remaining(&plan.chunks)) {
        SourceUnit unit = {.runs = count_quotient(tally->runs, plan.divisor),
                           .caveats = tally->caveats};
        in.unit = &unit;
        ok = plan_next_chunk(&plan, &chunk, err) &&
             (read_unit(&in, buffer_bytes(&chunk)) ||
              error_set(err, "is damaged: a plan has no valid description of a source file"));
        vec_push(&profile->arena, &profile->units, unit);
    }
    buffer_free(&chunk);
    arena_free(&in.scratch);
    return ok;
}
