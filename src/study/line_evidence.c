/* line_evidence.c - a line visits a block with an instruction, with code that was inlined at it, or
 * with the line table's mark that a statement starts. Instructions move, so marks have the say
 * where there are any. A line runs once each time that control enters its blocks from elsewhere, or
 * goes round within them, which is how gcov counts. */
#include "study/line_evidence.h"

#include <string.h>
#include <xxhash.h>

#include "base/map.h"
#include "profile/graph_index.h"
#include "study/address_names.h"

typedef struct {
    LineKey line;
    uint32_t scope, block;
    uint32_t instructions;
    bool is_mark;
    uint8_t traits;
} Visit;

typedef struct {
    uint64_t address;
    uint32_t scope;
} ScopeEntry;

typedef struct {
    const SourceMap *source;
    bool is_sampled;
    VEC(ScopeEntry) entries; /* sorted */
    uint32_t *wholes;        /* by scope: itself, or the one that it was split from */
    uint32_t *last_visits;   /* by scope: the stamp of the block that last had it */
    uint32_t stamp;
    bool *is_row_measured, *is_mark_measured;
    LineEvidence evidence;
    Arena *arena, scratch;

    /* Of the function at hand. */
    const ProfileFunction *function;
    VEC(Visit) visits;
    uint32_t *first_edges;
    uint32_t *holders;  /* by block: the stamp of the line that last held it */
    uint64_t *arrivals; /* by block: from that line's blocks */
} Gatherer;

static const DebugFunction *function_of(const SourceMap *source, uint32_t scope)
{
    return &source->functions.items[source->scopes.items[scope].function];
}

/* Marks have no scope, and gcc lets rows run over a scope's end. So a line belongs to the scope,
 * of those around the code, whose function starts nearest before it. */
static uint32_t scope_of_line(const Gatherer *gatherer, uint32_t scope, LineKey line)
{
    const SourceMap *source = gatherer->source;
    uint32_t best = NO_INDEX;
    LineKey best_start = line >> 32 << 32;
    for (; scope != NO_INDEX; scope = source->scopes.items[scope].caller) {
        const DebugFunction *function = function_of(source, scope);
        LineKey start = line_key(function->file, function->line);
        if (start > best_start && start <= line) {
            best = gatherer->wholes[scope];
            best_start = start;
        }
    }
    return best;
}

static LineKey row_line(const SourceRow *row)
{
    return line_key(row->position.file, row->position.line);
}

static void add_visit(Gatherer *gatherer, Visit visit)
{
    if (!visit.line)
        return;
    visit.scope = scope_of_line(gatherer, visit.scope, visit.line);
    vec_push(&gatherer->scratch, &gatherer->visits, visit);
}

/* Code in a scope is also code of each call that it was inlined at. */
static void visit_scopes(Gatherer *gatherer, uint32_t scope, uint32_t block, bool may_have_run)
{
    while (scope != NO_INDEX && gatherer->last_visits[scope] != gatherer->stamp) {
        const SourceScope *inlined = &gatherer->source->scopes.items[scope];
        ScopeUse *use = &gatherer->evidence.scopes[gatherer->wholes[scope]];
        gatherer->last_visits[scope] = gatherer->stamp;
        use->has_code = true;
        use->may_have_run |= may_have_run;
        if (inlined->caller != NO_INDEX && gatherer->wholes[scope] == scope)
            add_visit(gatherer, (Visit){line_key(inlined->call.file, inlined->call.line),
                                        inlined->caller, block, 0, false, 0});
        scope = inlined->caller;
    }
}

static void visit_rows(Gatherer *gatherer, uint32_t index)
{
    const SourceMap *source = gatherer->source;
    const ProfileBlock *block = &gatherer->function->blocks.items[index];
    const SourceRow *row = source_rows_from(source, block->address);
    uint64_t address = block->address;
    for (uint32_t i = 0; i < block->instruction_count; row++) {
        if (row == source->rows.items + source->rows.count)
            return;
        uint32_t instructions = 0;
        for (; i < block->instruction_count && address < row->range.end; i++) {
            instructions += address >= row->range.start;
            address += block->lengths[i];
        }
        if (instructions == 0)
            continue;
        gatherer->is_row_measured[row - source->rows.items] = true;
        add_visit(gatherer, (Visit){row_line(row), row->scope, index, instructions, false, 0});
        visit_scopes(gatherer, row->scope, index, block->count > 0);
    }
}

static uint8_t end_traits(const Gatherer *gatherer, uint32_t index)
{
    const ProfileBlock *block = &gatherer->function->blocks.items[index];
    if (block->end >= PROFILE_END_CALL && block->end <= PROFILE_END_INDIRECT_TAIL)
        return LINE_CALLS;
    if (block->end == PROFILE_END_INDIRECT_JUMP)
        return LINE_BRANCHES | (block->count ? LINE_GUARDS : 0);
    if (block->end != PROFILE_END_BRANCH)
        return 0;
    for (uint32_t i = gatherer->first_edges[index]; i < gatherer->first_edges[index + 1]; i++)
        if (block->count > 0 && gatherer->function->edges.items[i].count == 0)
            return LINE_BRANCHES | LINE_GUARDS;
    return LINE_BRANCHES;
}

static void add_call(Gatherer *gatherer, const SourceRow *row, uint64_t callee)
{
    const SourceScope *scopes = gatherer->source->scopes.items;
    const SourceRow *start = source_row_at(gatherer->source, callee);
    CallCopy call = {row_line(row), scope_of_line(gatherer, row->scope, row_line(row)),
                     start ? start->scope : NO_INDEX};
    if (call.scope == NO_INDEX || call.callee == NO_INDEX)
        return;
    while (scopes[call.callee].caller != NO_INDEX)
        call.callee = scopes[call.callee].caller;
    vec_push(gatherer->arena, &gatherer->evidence.calls, call);
}

/* A branch in an inlined function may be the test of the line that calls it. */
static void visit_end(Gatherer *gatherer, uint32_t index)
{
    const ProfileBlock *block = &gatherer->function->blocks.items[index];
    const SourceScope *scopes = gatherer->source->scopes.items;
    uint8_t traits = block->instruction_count ? end_traits(gatherer, index) : 0;
    const SourceRow *row = traits ? source_row_at(gatherer->source, last_instruction(block)) : NULL;
    if (!row)
        return;
    if (traits & LINE_CALLS && block->callee)
        add_call(gatherer, row, block->callee);
    add_visit(gatherer, (Visit){row_line(row), row->scope, index, .traits = traits});
    for (uint32_t scope = row->scope; scope != NO_INDEX && scopes[scope].caller != NO_INDEX;
         scope = scopes[scope].caller)
        if (gatherer->wholes[scope] == scope)
            add_visit(gatherer, (Visit){line_key(scopes[scope].call.file, scopes[scope].call.line),
                                        scopes[scope].caller, index, .traits = traits});
}

static void visit_marks(Gatherer *gatherer, uint32_t block, AddressRange range)
{
    const SourceMap *source = gatherer->source;
    for (uint32_t i = vec_count_below(&source->statements, range.start);
         i < source->statements.count && source->statements.items[i].address < range.end; i++) {
        const SourceStatement *mark = &source->statements.items[i];
        const SourceRow *row = source_row_at(source, mark->address);
        gatherer->is_mark_measured[i] = true;
        add_visit(gatherer, (Visit){line_key(mark->file, mark->line), row ? row->scope : NO_INDEX,
                                    block, 0, true, 0});
    }
}

static void count_entries(Gatherer *gatherer, const ProfileBlock *block, AddressRange range)
{
    const ProfileFunction *function = gatherer->function;
    /* gcc's NAME.part.N is the rest of a function whose start was inlined. */
    bool is_rest = function->name && strstr(function->name, ".part.");
    for (uint32_t i = vec_count_below(&gatherer->entries, range.start);
         i < gatherer->entries.count && gatherer->entries.items[i].address < range.end; i++) {
        uint32_t scope = gatherer->entries.items[i].scope;
        ScopeUse *use = &gatherer->evidence.scopes[scope];
        use->may_have_run |= block->count > 0;
        if (gatherer->source->scopes.items[scope].caller != NO_INDEX)
            use->entries += block->count;
        else if (!is_rest)
            use->entries += range.start == function->address && function->calls ? function->calls
                                                                                : block->count;
    }
}

/* Brings the visits of each line in each scope together, in the order that they came in. Returns
 * where each group ends. */
static IndexVec group_visits(Gatherer *gatherer)
{
    Arena *arena = &gatherer->scratch;
    const Visit *visits = gatherer->visits.items;
    uint32_t count = gatherer->visits.count, *groups = arena_indexes(arena, count);
    IndexMap numbers = {0};
    IndexVec places = {arena_array(arena, uint32_t, count), 0, count};
    for (uint32_t i = 0; i < count; i++) {
        uint64_t key = XXH3_64bits_withSeed(&visits[i].line, sizeof(LineKey), visits[i].scope);
        groups[i] = map_get(&numbers, key);
        if (groups[i] == NO_INDEX) {
            groups[i] = places.count++;
            map_put(arena, &numbers, key, groups[i]);
        }
        places.items[groups[i]]++;
    }
    uint32_t start = 0;
    VEC_EACH (place, &places) {
        start += *place;
        *place = start - *place;
    }
    gatherer->visits.items = arena_reserve(arena, count, sizeof *visits);
    gatherer->visits.capacity = count;
    for (uint32_t i = 0; i < count; i++)
        gatherer->visits.items[places.items[groups[i]]++] = visits[i];
    return places;
}

static void hold_block(Gatherer *gatherer, uint32_t block)
{
    const ProfileEdge *edges = gatherer->function->edges.items;
    for (uint32_t i = gatherer->first_edges[block]; i < gatherer->first_edges[block + 1]; i++) {
        uint32_t to = edges[i].to;
        if (gatherer->holders[to] != gatherer->stamp)
            gatherer->arrivals[to] = 0;
        gatherer->holders[to] = gatherer->stamp;
        gatherer->arrivals[to] += edges[i].count;
    }
}

/* The visits are of one line in one scope, by block, and a block's marks come first. */
static uint64_t count_marks(Gatherer *gatherer, const Visit *visits, const Visit *end)
{
    const ProfileBlock *blocks = gatherer->function->blocks.items;
    uint64_t entered = 0, most = 0;
    gatherer->stamp++;
    for (const Visit *visit = visits; visit < end; visit++)
        if ((visit == visits || visit[-1].block != visit->block) &&
            (visit->is_mark || gatherer->holders[visit->block] == gatherer->stamp))
            hold_block(gatherer, visit->block);
    for (const Visit *visit = visits; visit < end; visit++) {
        if (!visit->is_mark || (visit != visits && visit[-1].block == visit->block))
            continue;
        uint64_t count = blocks[visit->block].count;
        bool is_held = gatherer->holders[visit->block] == gatherer->stamp;
        entered += count - (is_held ? MIN(gatherer->arrivals[visit->block], count) : 0);
        most = MAX(most, count);
    }
    return MAX(entered, most);
}

static void add_copy(Gatherer *gatherer, const Visit *visits, const Visit *end)
{
    LineCopy copy = {.line = visits->line, .scope = visits->scope};
    for (const Visit *visit = visits; visit < end; visit++) {
        uint64_t count = gatherer->function->blocks.items[visit->block].count;
        copy.traits |= visit->is_mark ? 0 : visit->traits | LINE_HAS_CODE;
        copy.is_marked |= visit->is_mark;
        copy.count = MAX(copy.count, count);
        copy.cost += gatherer->is_sampled ? 0 : count * visit->instructions;
    }
    copy.is_unsure = copy.count > 0;
    if (copy.is_marked && copy.count > 0)
        copy.count = count_marks(gatherer, visits, end);
    vec_push(gatherer->arena, &gatherer->evidence.copies, copy);
}

static void start_function(Gatherer *gatherer, const ProfileFunction *function)
{
    arena_reset(&gatherer->scratch);
    gatherer->function = function;
    gatherer->visits.count = gatherer->visits.capacity = 0;
    gatherer->first_edges = find_first_edges(function, &gatherer->scratch);
    gatherer->holders = arena_array(&gatherer->scratch, uint32_t, function->blocks.count);
    gatherer->arrivals = arena_array(&gatherer->scratch, uint64_t, function->blocks.count);
}

/* Much of a large program may have been built without debug information. */
static bool has_rows(const SourceMap *source, const ProfileFunction *function)
{
    AddressRange all = {UINT64_MAX, 0};
    VEC_EACH (block, &function->blocks)
        all =
            (AddressRange){MIN(all.start, block->address), MAX(all.end, profile_block_end(block))};
    const SourceRow *row = source_rows_from(source, all.start);
    return row != source->rows.items + source->rows.count && row->range.start < all.end;
}

static void gather_function(Gatherer *gatherer, const ProfileFunction *function)
{
    start_function(gatherer, function);
    for (uint32_t i = 0; i < function->blocks.count; i++) {
        const ProfileBlock *block = &function->blocks.items[i];
        AddressRange range = {block->address, profile_block_end(block)};
        gatherer->stamp++;
        visit_marks(gatherer, i, range);
        visit_rows(gatherer, i);
        visit_end(gatherer, i);
        count_entries(gatherer, block, range);
    }
    IndexVec ends = group_visits(gatherer);
    const Visit *visits = gatherer->visits.items;
    for (uint32_t i = 0; i < ends.count; i++)
        add_copy(gatherer, visits + (i ? ends.items[i - 1] : 0), visits + ends.items[i]);
}

static void gather_samples(Gatherer *gatherer, const ProfileFunction *function)
{
    VEC_EACH (sample, &function->samples) {
        const SourceRow *row = source_row_at(gatherer->source, sample->address);
        if (row && row_line(row))
            vec_push(gatherer->arena, &gatherer->evidence.copies,
                     (LineCopy){row_line(row), NO_INDEX, .is_unsure = true, .cost = sample->count});
    }
}

/* For code in no block: whether it is padding, or in a measured function that never ran. What is in
 * a scope but in no function's own bytes may be the cold part of one that was left in place. */
static bool is_idle(const Gatherer *gatherer, const ProfileModule *module, uint64_t address)
{
    const ProfileFunction *function = function_holding(module, address);
    const SourceRow *row = source_row_at(gatherer->source, address);
    return function ? !function->reason : !row || row->scope == NO_INDEX;
}

static void gather_unmeasured(Gatherer *gatherer, const ProfileModule *graphs)
{
    const SourceMap *source = gatherer->source;
    gatherer->visits.count = 0;
    gatherer->stamp++;
    for (uint32_t i = 0; i < source->rows.count; i++) {
        const SourceRow *row = &source->rows.items[i];
        if (gatherer->is_row_measured[i] || is_idle(gatherer, graphs, row->range.start))
            continue;
        add_visit(gatherer, (Visit){.line = row_line(row), .scope = NO_INDEX});
        visit_scopes(gatherer, row->scope, NO_INDEX, true);
    }
    for (uint32_t i = 0; i < source->statements.count; i++) {
        const SourceStatement *mark = &source->statements.items[i];
        if (!gatherer->is_mark_measured[i] && !is_idle(gatherer, graphs, mark->address))
            add_visit(gatherer, (Visit){line_key(mark->file, mark->line), .scope = NO_INDEX});
    }
    VEC_EACH (visit, &gatherer->visits)
        vec_push(gatherer->arena, &gatherer->evidence.copies,
                 (LineCopy){visit->line, NO_INDEX, .is_unsure = true});
}

/* gcc splits a function, may inline the rest again, and calls that a call at its first line. */
static bool is_rest_of_caller(const SourceMap *source, const SourceScope *scope)
{
    const DebugFunction *function = &source->functions.items[scope->function];
    return scope->caller != NO_INDEX && function->producer == PRODUCER_GCC &&
           source->scopes.items[scope->caller].function == scope->function &&
           scope->call.line == function->line;
}

static void index_scopes(Gatherer *gatherer)
{
    const SourceMap *source = gatherer->source;
    gatherer->wholes = arena_indexes(gatherer->arena, source->scopes.count);
    for (uint32_t i = 0; i < source->scopes.count; i++) {
        const SourceScope *scope = &source->scopes.items[i];
        gatherer->wholes[i] =
            is_rest_of_caller(source, scope) ? gatherer->wholes[scope->caller] : i;
        gatherer->evidence.scopes[i].caller =
            scope->caller == NO_INDEX ? NO_INDEX : gatherer->wholes[scope->caller];
        if (gatherer->wholes[i] == i)
            vec_push(gatherer->arena, &gatherer->entries, (ScopeEntry){scope->entry, i});
    }
    vec_sort_by_address(&gatherer->entries);
}

LineEvidence gather_line_evidence(const SourceMap *source, const ProfileModule *recorded,
                                  const ProfileModule *graphs, const AddressVec *entries,
                                  Arena *arena)
{
    Gatherer gatherer = {.source = source,
                         .is_sampled = recorded->mode == PROFILE_SAMPLE,
                         .last_visits = arena_array(arena, uint32_t, source->scopes.count),
                         .is_row_measured = arena_array(arena, bool, source->rows.count),
                         .is_mark_measured = arena_array(arena, bool, source->statements.count),
                         .evidence.scopes = arena_array(arena, ScopeUse, source->scopes.count),
                         .arena = arena};
    index_scopes(&gatherer);
    VEC_EACH (function, &recorded->functions)
        if (!entries || addresses_contain(entries, function->address))
            gather_samples(&gatherer, function);
    if (graphs)
        VEC_EACH (function, &graphs->functions)
            if ((!entries || addresses_contain(entries, function->address)) &&
                has_rows(source, function))
                gather_function(&gatherer, function);
    if (graphs && !entries)
        gather_unmeasured(&gatherer, graphs);
    arena_free(&gatherer.scratch);
    return gatherer.evidence;
}
