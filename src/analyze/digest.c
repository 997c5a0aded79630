#include "analyze/digest.h"

#include <string.h>

#include "base/hash.h"

const uint32_t SWEEP_WIDTHS[SWEEP_STEPS] = {1, 2, 3, 4, 5, 6, 8, 12, 16, 1 << 24};

static BlockPlace place_of(const FrontFunction *function, uint32_t block)
{
    const FrontBlock *found = &function->blocks[block];
    return (BlockPlace){found->name, found->file, found->line};
}

static uint32_t length_at(Operations block, const BlockAnalysis *analysis, Resources machine,
                          uint32_t step, Arena *arena)
{
    machine.issue_width = SWEEP_WIDTHS[step];
    return schedule_block(block, analysis->dependences, &analysis->timing, &machine, arena).length;
}

/* A list schedule can get longer on a wider machine, which could run the narrower one's instead. */
static void sweep_block(Work *work, Operations block, const BlockAnalysis *analysis,
                        const Resources *machine, Arena *arena)
{
    uint32_t shortest = length_at(block, analysis, *machine, SWEEP_STEPS - 1, arena);
    uint32_t best = UINT32_MAX;
    for (uint32_t step = 0; step < SWEEP_STEPS; step++) {
        if (best > shortest) {
            uint32_t length = length_at(block, analysis, *machine, step, arena);
            best = MIN(best, length);
        }
        work->sweep[step] += analysis->frequency * best;
    }
}

static void add_block(Work *work, const Analysis *analysis, uint32_t index, const Resources *sweep,
                      Arena *arena)
{
    const BlockAnalysis *block = &analysis->blocks[index];
    const FrontBlock *front = &analysis->function->blocks[index];
    work->instructions += block->frequency * front->count;
    work->wcet += block->frequency * block->timing.wcet;
    work->length += block->frequency * block->timing.length;
    work->cycles += block->frequency * block->schedule.length;
    if (!sweep || block->frequency == 0)
        return;
    Operations operations = analysis->function->operations;
    operations.items += front->first;
    operations.count = front->count;
    sweep_block(work, operations, block, sweep, arena);
}

static LoopDigest digest_loop(const Analysis *analysis, const LoopAnalysis *loop)
{
    const FrontFunction *function = analysis->function;
    LoopDigest digest = {place_of(function, loop->header), loop->is_innermost,
                         .iterations = analysis->blocks[loop->header].frequency,
                         .speed = loop->speed};
    for (uint32_t i = 0; i < MIN(loop->speed.chain_count, CHAIN_FORMS); i++)
        digest.chain_forms[i] = function->instructions[loop->speed.chain[i]].form;
    digest.speed.chain = NULL;
    return digest;
}

static void find_contradictions(Digest *digest, const Analysis *analysis, Arena *arena)
{
    const FrontFunction *function = analysis->function;
    const double *odds = analysis->probabilities.edges;
    bool *is_found = arena_array(arena, bool, function->graph.node_count);
    for (uint32_t i = 0; i < function->graph.edge_count; i++) {
        uint32_t from = function->graph.edges[i].from;
        uint32_t expected = function->blocks[from].expected_edge;
        if (expected == NO_INDEX || analysis->probabilities.sources[from] != ODDS_PROFILE ||
            odds[i] <= odds[expected] || is_found[from])
            continue;
        is_found[from] = true;
        vec_push(arena, &digest->contradictions,
                 (Contradiction){place_of(function, from),
                                 function->blocks[function->graph.edges[expected].to].name,
                                 odds[expected], analysis->blocks[from].frequency});
    }
}

Digest digest_function(const Analysis *analysis, const Resources *sweep, Arena *arena)
{
    const FrontFunction *function = analysis->function;
    Digest digest = {.name = function->name,
                     .address = function->address,
                     .calls = function->calls,
                     .block_count = function->graph.node_count,
                     .instruction_count = function->operations.count,
                     .skipped_loop_count = analysis->skipped_loop_count};
    for (uint32_t i = 0; i < function->graph.node_count; i++)
        add_block(&digest.work, analysis, i, sweep, arena);
    for (uint32_t i = 0; i < analysis->loop_count; i++)
        vec_push(arena, &digest.loops, digest_loop(analysis, &analysis->loops[i]));
    for (uint32_t i = 0; i < function->operations.count; i++)
        if (!function->instructions[i].is_known)
            vec_push(arena, &digest.unknown_forms, function->instructions[i].form);
    find_contradictions(&digest, analysis, arena);
    return digest;
}

static void keep_text(Arena *arena, const char **text)
{
    if (*text)
        *text = arena_copy(arena, *text, strlen(*text) + 1, 1);
}

static void keep_place(Arena *arena, BlockPlace *place)
{
    keep_text(arena, &place->name);
    keep_text(arena, &place->file);
}

Digest digest_copy(const Digest *digest, Arena *arena)
{
    Digest copy = *digest;
    keep_text(arena, &copy.name);
    keep_text(arena, &copy.reason);
    vec_keep(arena, &copy.loops);
    vec_keep(arena, &copy.contradictions);
    vec_keep(arena, &copy.unknown_forms);
    VEC_EACH (loop, &copy.loops)
        keep_place(arena, &loop->header);
    VEC_EACH (contradiction, &copy.contradictions) {
        keep_place(arena, &contradiction->branch);
        keep_text(arena, &contradiction->expected);
    }
    return copy;
}

static void count_unknown(Totals *totals, const char *form)
{
    uint64_t key = hash_text(form);
    if (map_get(&totals->form_numbers, key) == NO_INDEX) {
        map_put(&totals->arena, &totals->form_numbers, key, totals->unknown_forms.count);
        vec_push(&totals->arena, &totals->unknown_forms, (UnknownForm){form, 0});
    }
    totals->unknown_forms.items[map_get(&totals->form_numbers, key)].count++;
    totals->unknown_count++;
}

void totals_add(Totals *totals, const Digest *digest)
{
    VEC_EACH (form, &digest->unknown_forms)
        count_unknown(totals, *form);
    Digest kept = *digest;
    kept.unknown_forms.count = 0;
    kept = digest_copy(&kept, &totals->arena);
    if (kept.reason) {
        vec_push(&totals->arena, &totals->passed_over, kept);
        return;
    }
    vec_push(&totals->arena, &totals->functions, kept);
    totals->block_count += kept.block_count;
    totals->instruction_count += kept.instruction_count;
    totals->loop_count += kept.loops.count;
    totals->skipped_loop_count += kept.skipped_loop_count;
    totals->has_calls |= kept.calls > 0;
}

double call_weight(const Totals *totals, const Digest *digest)
{
    return totals->has_calls ? MAX(digest->calls, 0) : 1;
}

static int compare_commonest_first(const void *left, const void *right)
{
    const UnknownForm *a = left, *b = right;
    int order = compare_numbers(b->count, a->count);
    return order ? order : strcmp(a->form, b->form);
}

void totals_finish(Totals *totals)
{
    vec_sort(&totals->unknown_forms, compare_commonest_first);
    Work *all = &totals->work;
    VEC_EACH (digest, &totals->functions) {
        double weight = call_weight(totals, digest);
        all->instructions += weight * digest->work.instructions;
        all->wcet += weight * digest->work.wcet;
        all->length += weight * digest->work.length;
        all->cycles += weight * digest->work.cycles;
        for (uint32_t step = 0; step < SWEEP_STEPS; step++)
            all->sweep[step] += weight * digest->work.sweep[step];
    }
}

uint32_t sufficient_step(const Work *work)
{
    uint32_t step = 0;
    while (step + 1 < SWEEP_STEPS &&
           work->sweep[step] > work->sweep[SWEEP_STEPS - 1] * (1 + SWEEP_TOLERANCE))
        step++;
    return step;
}
