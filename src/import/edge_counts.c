/* edge_counts.c - other tools cut code into other blocks, and leave some edges uncounted. So only
 * what a jump or call did is taken from them, and the flow gives the rest. */
#include "import/edge_counts.h"

#include <inttypes.h>

#include "code/shape_at.h"
#include "passes/passes.h"
#include "rewrite/describer.h"

enum { MAX_PADDING_BYTES = 128, MAX_MISFIT_PERCENT = 10 };

typedef struct {
    Describer describer;
    ProfileSpanVec branches; /* sorted by `from` */
    ProfileSpanVec ends;     /* of the ranges, as `from`; sorted */
    Evidence evidence;       /* has the ranges */
    uint64_t *arrivals;      /* by function */
    bool *is_seen;
    uint64_t misfits;
} Counts;

typedef struct {
    const Counts *counts;
    Function *function;
    Observation *blocks, *edges;
    IndexMap case_edges; /* by case_key */
    bool has_branches, has_fall_throughs, has_events;
} Observer;

/* Declares `span` as each one that leaves the address in turn. */
#define EACH_SPAN_FROM(span, spans, address)                                                       \
    for (const ProfileSpan *span = (spans)->items + vec_count_below(spans, address);               \
         span != (spans)->items + (spans)->count && span->from == (address); span++)

static uint64_t count_from(const ProfileSpanVec *spans, uint64_t address)
{
    uint64_t count = 0;
    EACH_SPAN_FROM (span, spans, address)
        count += span->count;
    return count;
}

/* BOLT drops no-ops, so its edges may lead past them. */
static uint64_t past_padding(const Function *function, uint64_t start)
{
    uint64_t address = start;
    while (address - start < MAX_PADDING_BYTES) {
        const Shape *shape = shape_at(function->program->module, function->decoder, address);
        if (!shape || !shape_is_padding(shape))
            break;
        address += shape->length;
    }
    return address;
}

/* What left a block's last instruction. */
typedef struct {
    uint64_t taken, onward;
} Departures;

static Departures departures_of(const Observer *observer, const Block *block)
{
    const Counts *counts = observer->counts;
    uint64_t last = block_last(block)->origin, next = last + block_last(block)->shape->length;
    uint64_t ended = count_from(&counts->ends, last);
    Departures left = {0, evidence_runs_at(&counts->evidence, last) - ended};
    EACH_SPAN_FROM (branch, &counts->branches, last) {
        bool goes_on = block->end != END_JUMP && block->end != END_INDIRECT_JUMP &&
                       branch->to >= next && branch->to <= past_padding(observer->function, next);
        *(goes_on ? &left.onward : &left.taken) += branch->count;
    }
    left.taken = MAX(left.taken, ended);
    return left;
}

static Observation seen(uint64_t count)
{
    return (Observation){(double)count, 1};
}

static uint64_t case_key(const Function *function, BlockId dispatch, uint64_t target)
{
    return (uint64_t)dispatch << 32 | (uint32_t)past_padding(function, target);
}

static void index_cases(Observer *observer, BlockId dispatch)
{
    Function *function = observer->function;
    EACH_SUCCESSOR (edge, function, function_block(function, dispatch)) {
        uint32_t number = (uint32_t)(edge - function->edges.items);
        observer->edges[number] = seen(0);
        map_put(function->arena, &observer->case_edges,
                case_key(function, dispatch, function_block(function, edge->to)->address), number);
    }
}

/* The cases of a jump that was not seen to go anywhere are left to the flow. */
static void observe_cases(Observer *observer, const Block *jump)
{
    Function *function = observer->function;
    BlockId dispatch = block_edge(function, jump, 0)->to;
    const Block *cases = function_block(function, dispatch);
    EACH_SPAN_FROM (branch, &observer->counts->branches, block_last(jump)->origin) {
        if (!branch->to || !cases->edge_count)
            continue;
        if (observer->edges[cases->first_edge].exposure == 0)
            index_cases(observer, dispatch);
        uint32_t edge = map_get(&observer->case_edges, case_key(function, dispatch, branch->to));
        if (edge != NO_INDEX)
            observer->edges[edge].events += (double)branch->count;
    }
}

static void observe_block(Observer *observer, BlockId id)
{
    const Block *block = function_block(observer->function, id);
    Departures left = departures_of(observer, block);
    observer->has_events |= left.taken || left.onward;
    if (block->end == END_BRANCH) {
        observer->edges[block->first_edge + EDGE_TAKEN] = seen(left.taken);
        observer->edges[block->first_edge + EDGE_NOT_TAKEN] = seen(left.onward);
        observer->has_branches = true;
        observer->has_fall_throughs |= left.onward > 0;
    } else if (left.taken && block->end != END_RETURN) { /* only some returns are recorded */
        observer->blocks[id] = seen(left.taken);
    }
    if (block->end == END_INDIRECT_JUMP && block->edge_count)
        observe_cases(observer, block);
}

/* Some tools count only the branches that are taken. The calls then say how many were not. */
static void do_without_fall_throughs(Observer *observer, uint64_t arrivals)
{
    Function *function = observer->function;
    bool is_loop_head = false;
    VEC_EACH (edge, &function->edges)
        is_loop_head |= edge->to == BLOCK_ENTRY;
    VEC_EACH (block, &function->blocks)
        if (block->end == END_BRANCH)
            observer->edges[block->first_edge + EDGE_NOT_TAKEN] = (Observation){0};
    if (arrivals && !is_loop_head && observer->blocks[BLOCK_ENTRY].exposure == 0)
        observer->blocks[BLOCK_ENTRY] = seen(arrivals);
}

static void describe_targets(const Counts *counts, const Function *function,
                             ProfileFunction *description)
{
    for (BlockId id = 0; id < function->blocks.count; id++) {
        uint8_t end = description->blocks.items[id].end;
        const Block *block = function_block(function, id);
        if ((end != PROFILE_END_INDIRECT_CALL && end != PROFILE_END_INDIRECT_TAIL) || !block->count)
            continue;
        uint64_t last = block_last(block)->origin;
        EACH_SPAN_FROM (call, &counts->branches, last)
            if (!call->to || program_entry_at(function->program, call->to))
                vec_push(function->arena, &description->targets,
                         (ProfileTarget){id, call->to, call->count});
    }
}

static void fill_counts(void *context, uint32_t index, Function *function,
                        ProfileFunction *description)
{
    const Counts *counts = context;
    Observer observer = {.counts = counts,
                         .function = function,
                         .blocks =
                             arena_array(function->arena, Observation, function->blocks.count),
                         .edges = arena_array(function->arena, Observation, function->edges.count)};
    for (BlockId id = 0; id < function->blocks.count; id++)
        if (description->blocks.items[id].instruction_count)
            observe_block(&observer, id);
    /* BOLT's instrumentation can name a wrong callee, which then has calls and nothing else. */
    if (!observer.has_fall_throughs && (observer.has_events || !observer.has_branches))
        do_without_fall_throughs(&observer, counts->arrivals[index]);
    infer_counts(function, observer.blocks, observer.edges);
    describe_counts(function, description);
    describe_targets(counts, function, description);
}

static uint32_t see(Counts *counts, uint64_t address)
{
    uint32_t index = describer_function_at(&counts->describer, address);
    if (index != NO_INDEX)
        counts->is_seen[index] = true;
    return index;
}

static bool fits(Counts *counts, uint64_t address)
{
    bool is_start =
        !address || program_marks(&counts->describer.program, address) & MARK_INSTRUCTION;
    counts->misfits += !is_start;
    return is_start;
}

static void take_branch(Counts *counts, ProfileSpan branch, Arena *scratch)
{
    if (!fits(counts, branch.from) || !fits(counts, branch.to))
        return;
    uint32_t from = see(counts, branch.from), to = see(counts, branch.to);
    if (to != NO_INDEX && to != from &&
        counts->describer.module.functions.items[to].address == branch.to)
        counts->arrivals[to] += branch.count;
    vec_push(scratch, &counts->branches, branch);
}

/* Returns how many there are. */
static uint64_t take_spans(Counts *counts, const ProfileModule *module, Arena *scratch)
{
    uint64_t total = 0;
    VEC_EACH (function, &module->functions) {
        total += function->branches.count + function->ranges.count;
        VEC_EACH (branch, &function->branches)
            take_branch(counts, *branch, scratch);
        VEC_EACH (range, &function->ranges) {
            if (fits(counts, range->from) && fits(counts, range->to))
                see(counts, range->from);
            vec_push(scratch, &counts->ends, (ProfileSpan){range->to, 0, range->count});
        }
    }
    vec_sort_by_address(&counts->branches);
    vec_sort_by_address(&counts->ends);
    counts->evidence = collect_evidence(&(Profile){0}, module, scratch);
    return total;
}

static void draw_seen_functions(Counts *counts, Arena *scratch)
{
    ProfileModule *module = &counts->describer.module;
    IndexVec functions = {0};
    for (uint32_t index = 0; index < module->functions.count; index++)
        if (counts->is_seen[index])
            vec_push(scratch, &functions, index);
    describer_draw(&counts->describer, &functions, fill_counts, counts);
    VEC_EACH (function, &module->functions)
        if (!function->instructions_run)
            function->blocks.count = function->edges.count = function->targets.count = 0;
    module->mode = PROFILE_BURST;
    module->runs = 1;
}

static bool count_binary(Importer *importer, const Module *binary, ProfileModule *module,
                         Arena *arena, Error *err)
{
    Counts counts = {0};
    Arena *scratch = &importer->arena;
    if (!describer_open(&counts.describer, binary, arena, err))
        return false;
    counts.arrivals = arena_array(scratch, uint64_t, counts.describer.module.functions.count);
    counts.is_seen = arena_array(scratch, bool, counts.describer.module.functions.count);
    uint64_t total = take_spans(&counts, module, scratch);
    bool is_fit = counts.misfits * 100 <= total * MAX_MISFIT_PERCENT;
    if (is_fit)
        draw_seen_functions(&counts, scratch);
    describer_close(&counts.describer);
    const char *misfits = arena_printf(
        scratch, "%" PRIu64 " of %" PRIu64 " branches and ranges lie on no instruction of %s",
        counts.misfits, total, binary->path);
    if (!is_fit)
        return error_set(err, "%s; name the build that was measured with --binary", misfits);
    if (counts.misfits)
        importer_notice(importer, "%s", misfits);
    *module = counts.describer.module;
    return module->instructions_run ||
           error_set(err, "has no counts in any function of %s that hone can read", binary->path);
}

bool count_graphs(Importer *importer, ProfileModule *module, Arena *arena, Error *err)
{
    Module binary;
    if (!module_open(&binary, module->path, err))
        return false;
    bool ok = binary.made_by_hone
                  ? error_set(err,
                              "%s was rewritten by hone; with no samples beside them, "
                              "branches must be counted in the original",
                              module->path)
                  : count_binary(importer, &binary, module, arena, err);
    module_close(&binary);
    return ok;
}
